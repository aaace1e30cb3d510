# x86-64 functions whose frames only their tables can explain. Each is void f(long turns), and most
# call work() with that. `amount` hides the size of a frame from anyone who reads the code.
	.data
amount:	.quad 64
	.text

	.macro function name
	.globl \name
	.type \name, @function
\name:	.cfi_startproc
	.endm

	.macro end name
	ret
	.cfi_endproc
	.size \name, . - \name
	.endm

# As OpenSSL's multiplication: CFA = *(rsp + 8 * r9) + 8, in a leaf.
function indexed
	mov %rsp, %rax
	.cfi_def_cfa_register %rax
	sub amount(%rip), %rsp
	and $-64, %rsp
	mov $3, %r9
	mov %rax, (%rsp,%r9,8)
	.cfi_escape 0x0f, 10, 0x77, 0, 0x79, 0, 0x38, 0x1e, 0x22, 0x06, 0x23, 8
1:	dec %rdi
	jnz 1b
	mov (%rsp,%r9,8), %rsp
	.cfi_def_cfa %rsp, 8
end indexed

# The frame hangs on r13, which its callee saves and then uses.
function on_r13
	push %r13
	.cfi_def_cfa_offset 16
	.cfi_offset %r13, -16
	mov %rsp, %r13
	.cfi_def_cfa_register %r13
	sub amount(%rip), %rsp
	call uses_r13
	mov %r13, %rsp
	.cfi_def_cfa_register %rsp
	pop %r13
	.cfi_def_cfa_offset 8
end on_r13

function uses_r13
	push %r13
	.cfi_def_cfa_offset 16
	.cfi_offset %r13, -16
	mov %rsp, %r13
	call work
	pop %r13
	.cfi_def_cfa_offset 8
end uses_r13

# The return address is in r11.
function in_r11
	pop %r11
	.cfi_def_cfa_offset 0
	.cfi_register %rip, %r11
	push $0
	.cfi_def_cfa_offset 8
1:	dec %rdi
	jnz 1b
	mov %r11, (%rsp)
	.cfi_offset %rip, -8
end in_r11

# As OpenSSL's SHA-2: CFA = *(rsp - 8) + 8, with an older copy in the frame.
function in_red_zone
	mov %rsp, %rax
	.cfi_def_cfa_register %rax
	push %rax
	mov $8, %ecx
2:	push $0
	loop 2b
	mov %rax, -8(%rsp)
	.cfi_escape 0x0f, 5, 0x77, 0x78, 0x06, 0x23, 8
1:	dec %rdi
	jnz 1b
	mov -8(%rsp), %rsp
	.cfi_def_cfa %rsp, 8
end in_red_zone

# CFA = rsp + (r8 ? 72 : 8), by a branch.
function by_branch
	xor %r8d, %r8d
	sub amount(%rip), %rsp
	.cfi_def_cfa_offset 72
	inc %r8d
	.cfi_escape 0x0f, 13, 0x78, 0, 0x28, 5, 0, 0x77, 8, 0x2f, 3, 0, 0x77, 0xc8, 0
1:	dec %rdi
	jnz 1b
	add amount(%rip), %rsp
	.cfi_def_cfa %rsp, 8
end by_branch

	.section .note.GNU-stack, "", @progbits
