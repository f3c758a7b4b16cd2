/* A boot sector that enters 64-bit mode, turns on AVX-512 and calls the program, which
 * the emulator has already put in memory at PROGRAM. */
#define TABLES 0x1000 /* three pages that map the first gigabyte onto itself */

    .code16
    cli
    cld
    xor %ax, %ax
    mov %ax, %ds
    mov %ax, %es
    in $0x92, %al /* address line 20 */
    or $2, %al
    out %al, $0x92

    mov $TABLES, %di
    mov $0x3000, %cx
    xor %al, %al
    rep stosb
    movl $TABLES + 0x1003, TABLES
    movl $TABLES + 0x2003, TABLES + 0x1000
    mov $TABLES + 0x2000, %di
    mov $0x83, %eax /* present, writable, 2 MiB */
1:  mov %eax, (%di)
    add $0x200000, %eax
    add $8, %di
    cmp $TABLES + 0x3000, %di
    jne 1b

    mov $TABLES, %eax
    mov %eax, %cr3
    mov $0x40620, %eax /* OSXSAVE, OSXMMEXCPT, OSFXSR, PAE */
    mov %eax, %cr4
    mov $0xc0000080, %ecx /* EFER: long mode */
    rdmsr
    or $0x100, %eax
    wrmsr
    lgdt segments
    mov $0x80000013, %eax /* paging, a floating-point unit, protection */
    mov %eax, %cr0
    ljmp $8, $long_mode

    .code64
long_mode:
    xor %ecx, %ecx
    xor %edx, %edx
    mov $0xe7, %eax /* the registers of x87, SSE, AVX and AVX-512 */
    xsetbv
    mov $PROGRAM, %esp /* the stack grows down from it */
    call *%rsp

    .balign 8
descriptors:
    .quad 0, 0x00209a0000000000 /* none, and 64-bit code */
segments:
    .word 15
    .long descriptors

    .org 510
    .word 0xaa55
