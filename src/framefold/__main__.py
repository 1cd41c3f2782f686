"""`python -m framefold` is the `framefold` command."""

from framefold.cli import main

main()
