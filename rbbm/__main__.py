"""``python -m rbbm`` runs the ``rbbm`` command."""

from rbbm.cli import main

if __name__ == "__main__":
    main()
