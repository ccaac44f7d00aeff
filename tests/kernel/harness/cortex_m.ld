/* Harnesses have no initialized data, and set what they read. */
ENTRY(start)
SECTIONS {
    .text 0 : { LONG(0x20004000) LONG(start | 1) *(.text*) *(.rodata*) }
    .bss 0x20000000 : { *(.bss*) }
}
