"""What every other package stands on: errors, files, the cache, settings, tables and hardware."""

import os
import time

#: A source file that is newer than this may differ from the code that is loaded.
IMPORTED_AT = time.time()

# By default, an idle thread of torch's OpenMP library spins for milliseconds. If a core is busy, that keeps
# the working thread off the other, and a step takes two or three times as long. How threads wait changes
# no result. The library reads this once, when torch is imported.
if "OMP_WAIT_POLICY" not in os.environ:
    os.environ.setdefault("GOMP_SPINCOUNT", "1000")
