import sys

from pointnet_desc.cli import main

sys.exit(main())
