base: &b
  size: 16
  on: true
serve:
  <<: *b
  sizes: [1, 2.5, "a", ~]
  note: |
    two
    lines
