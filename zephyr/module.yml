name: tinyldp
build:
  cmake: native
  kconfig: zephyr/Kconfig
