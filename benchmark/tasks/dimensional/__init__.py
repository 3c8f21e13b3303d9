"""The dimensional task: the mean and the spread of ratings, for clips or over time."""
