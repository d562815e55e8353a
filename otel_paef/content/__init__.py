"""The original spans and the judge's reasons of chosen runs, kept on request, apart from the history."""
