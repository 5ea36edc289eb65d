"""`python -m gputree` is the `gputree` command."""

from gputree.cli import main

if __name__ == "__main__":
    main()
