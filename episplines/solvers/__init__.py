"""One SQP driver, and the back ends that solve its quadratic or cone steps."""
