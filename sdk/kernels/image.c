/* The compiled kernels, for every architecture of the build. */
__asm__(
    ".pushsection .rodata\n"
    ".balign 64\n"
    ".globl isomem_kernel_image\n"
    ".hidden isomem_kernel_image\n"
    "isomem_kernel_image:\n"
    ".incbin \"" ISOMEM_KERNEL_IMAGE
    "\"\n"
    ".popsection");
