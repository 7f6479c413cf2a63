"""python -m hkcache runs the hkcache command."""

from ._command import main

main()
