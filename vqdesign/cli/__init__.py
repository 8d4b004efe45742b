"""The command line: options, progress, reports and exit status. No numerics.

Read in this order:

- `main`: the list of commands, and how each way of ending becomes an exit status.
- `evaluate`: the shortest command. Each checks its paths, reads, calls one public function, and
  writes. `design`, `encode`, `proofs` and the other commands' modules have the same shape.
- `job`: those steps, which all commands share.
- `options`, `code_options`, `code_inputs`, `coding`: the options that several commands take.
- `help`, `report`, `progress`, `plots`: what a person sees. `signals` stops a run cleanly.

Commands import NumPy and the rest of the package inside their functions, so `--help` is quick.
"""
