"""The engines that `--impl NAME` knows, one module or package each."""
