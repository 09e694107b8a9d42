base: cae
network:
  code_size: 16
