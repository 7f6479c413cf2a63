# make reference: rewrites docs/reference.md from the comments in the public headers.

reference:
	$(Q)$(PYTHON) tools/reference.py write

.PHONY: reference
