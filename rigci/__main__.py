import sys

from rigci.cli import main

sys.exit(main())
