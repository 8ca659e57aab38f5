import sys

from hilaws.cli import main

sys.exit(main())
