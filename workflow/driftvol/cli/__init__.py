"""The `driftvol` command."""
