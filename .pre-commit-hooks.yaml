- id: abtest-validate
  name: Validate experiment specs
  entry: abtest validate
  language: python
  files: ^experiments/.*\.ya?ml$
  # Every spec is checked, as a change to shared defaults can break any of them.
  pass_filenames: false
