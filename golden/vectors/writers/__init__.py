"""A function for each library. It imports the library itself, since no environment has all."""
