"""What the folders of earlier releases need, in order to open whole and to predict as they did."""
