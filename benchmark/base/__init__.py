"""What every other package stands on: errors, files, the cache, settings, tables and hardware."""

import time

#: A source file that is newer than this may differ from the code that is loaded.
IMPORTED_AT = time.time()
