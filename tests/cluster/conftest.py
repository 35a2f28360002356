import os

# They start servers, so they run only in the network namespace that `make test-cluster` gives them.
collect_ignore = [] if "VIT_SEARCH_ISOLATED" in os.environ else ["live"]
