"""``python -m privsub``."""

from privsub.cli._demo import main

if __name__ == "__main__":
    main()
