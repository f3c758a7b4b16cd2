/* What digest_routines.c needs of a C library, for Bochs with no operating system. */
#include <stddef.h>

int main(void);

static void send(unsigned short port, const char *text)
{
    for (; *text; text++)
        __asm__ volatile("outb %0, %1" : : "a"(*text), "d"(port));
}

int puts(const char *line)
{
    send(0xe9, line); /* Bochs prints what comes to this port */
    send(0xe9, "\n");
    return 0;
}

void *memcpy(void *target, const void *source, size_t n)
{
    void *to = target;

    __asm__ volatile("rep movsb" : "+D"(to), "+S"(source), "+c"(n) : : "memory");
    return target;
}

void *memset(void *target, int byte, size_t n)
{
    void *to = target;

    __asm__ volatile("rep stosb" : "+D"(to), "+c"(n) : "a"(byte) : "memory");
    return target;
}

__attribute__((section(".start"))) void start(void)
{
    __builtin_cpu_init();
    main();
    send(0x8900, "Shutdown");
}
