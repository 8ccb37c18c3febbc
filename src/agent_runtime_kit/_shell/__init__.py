"""Which commands a line of bash starts, and whether a task's rules let them run. It does no I/O.

`syntax` has tree-sitter cut a line into tokens, `words` reads each word, `commands` puts them
together, and `rules` judges them, with what `wrappers` finds behind them. The grammar is made for
editors and misreads some lines without an error, so each step checks it against bash's own rules,
and gives up where they differ.
"""
