"""How many threads numpy's linear algebra may use."""

# Its sums depend, in their last digits, on how they are split. With one thread, the command line
# and the server give the same answer to the bit, and a query takes at most one core from ingest.
ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
"""Environment variables, which count only if they are set before numpy loads."""
