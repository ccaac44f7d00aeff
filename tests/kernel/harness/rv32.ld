ENTRY(start)
SECTIONS {
    .text 0x80000000 : { KEEP(*(.start)) *(.text*) *(.rodata* .srodata*) }
    .bss 0x80080000 : { *(.bss* .sbss*) }
}
