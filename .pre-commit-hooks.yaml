- id: boardkit-locks
  name: boardkit locks
  description: Refuse a commit that changes a file which another agent has reserved.
  entry: boardkit lock check @ --staged --
  language: python
  # pre-commit's own list leaves out the files that are deleted or moved away.
  pass_filenames: false
  always_run: true
