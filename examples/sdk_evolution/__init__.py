"""Know whether a vendor's new SDK release is safe. Start reading at `pipeline.py`.

evidence/    facts: versions, API, protocol, behaviour, release notes
judges.py    three read-only agent tasks with typed answers
gates.py     the verdict, computed in code
upgrade.py   a branch that takes the release, and an agent that mends the adapter
report.py    all of it, for people
"""
