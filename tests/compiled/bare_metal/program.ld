/* One flat image, zeros included, that begins with `start`. */
SECTIONS {
    . = PROGRAM;
    .all : { *(.start) *(.text*) *(.rodata*) *(.data*) *(.got*) *(.bss*) *(COMMON) }
    /DISCARD/ : { *(*) }
}
