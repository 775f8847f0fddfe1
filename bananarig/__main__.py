"""`python -m bananarig`."""

from bananarig.cli import main

main()
