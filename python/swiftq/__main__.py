"""`python -m swiftq`."""

import sys

from swiftq._command import main

if __name__ == "__main__":
    sys.exit(main())
