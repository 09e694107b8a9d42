base: cae
network:
  code_size: 32
