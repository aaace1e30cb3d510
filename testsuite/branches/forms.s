# The x86-64 instructions that `instructions` tries. Each works on a struct state at %rdi.

# form FLAGS, TEXT: FLAGS is those of o, c, z, s and p that a program may read afterwards.
	.macro form flags, text:vararg
	.text
1:	cmp %rcx, %rbx
	\text
	.irpc flag, \flags
	keep_flag \flag
	.endr
	ret
	.section .rodata
2:	.asciz "\text"
	.data
	.quad 1b, 2b
	.endm

	.macro keep_flag flag
	set\flag (%rsi)
	lea 1(%rsi), %rsi
	.endm

	.macro sse names:vararg
	.irp name, \names
	form oczsp, \name %xmm1, %xmm0
	form z, \name %xmm0, %xmm0
	form z, \name (%rdi), %xmm0
	.endr
	.endm

	.macro sse_with_byte names:vararg
	.irp name, \names
	.irp byte, 0, 1, 2, 3, 4, 5, 6, 7, 0x0c, 0x11, 0x1a, 0x3a, 0x44, 0x72, 0xb1, 0xff
	form oczsp, \name $\byte, %xmm1, %xmm0
	.endr
	form z, \name $0x39, %xmm0, %xmm0
	form z, \name $0x12, (%rdi), %xmm0
	.endr
	.endm

# In 16, 32 and 64 bits, and from memory.
	.macro wide flags, names:vararg
	.irp name, \names
	form \flags, \name %bx, %ax
	form \flags, \name %ebx, %eax
	form \flags, \name %rbx, %rax
	form \flags, \name (%rdi), %eax
	.endr
	.endm

	.macro sized flags, name, suffix, operands:vararg
	form \flags, \name\suffix \operands
	.endm

# In every width, and to memory.
	.macro any flags, source8, source16, source32, source64, names:vararg
	.irp name, \names
	form \flags, \name \source8, %dl
	form \flags, \name \source16, %dx
	form \flags, \name \source32, %edx
	form \flags, \name \source64, %rdx
	sized \flags, \name, b, \source8, (%rdi)
	sized \flags, \name, l, \source32, (%rdi)
	sized \flags, \name, q, \source64, (%rdi)
	.endr
	.endm

	.macro unary flags, names:vararg
	.irp name, \names
	.irp operand, %bl, %bx, %ebx, %rbx
	form \flags, \name \operand
	.endr
	sized \flags, \name, l, (%rdi)
	.endr
	.endm

	.macro with_x87 text:vararg
	fldl (%rdi)
	fldl 8(%rdi)
	\text
	fstpt 16(%rdi)
	fninit
	.endm

	.macro short_texts text:vararg
	movsbq %al, %rax
	and $15, %edx
	\text
	.endm

	.macro exchange_equal text:vararg
	mov %rdx, %rax
	mov %rdx, (%rdi)
	\text
	.endm

# The emulator never starts with the upper halves, so they are loaded and stored here.
	.macro with_ymm text:vararg
	vinsertf128 $1, 96(%rdi), %ymm0, %ymm0
	vinsertf128 $1, 112(%rdi), %ymm1, %ymm1
	vmovdqu (%rdi), %ymm2
	\text
	vextractf128 $1, %ymm0, 96(%rdi)
	vextractf128 $1, %ymm1, 112(%rdi)
	vzeroupper
	.endm

	.macro avx text:vararg
	form oczsp, with_ymm \text
	.endm

	.macro avx_scalar names:vararg
	.irp name, \names
	avx \name %xmm2, %xmm1, %xmm0
	avx \name (%rdi), %xmm1, %xmm0
	.endr
	.endm

	.macro avx_packed names:vararg
	.irp name, \names
	avx \name %xmm1, %xmm1, %xmm0
	avx \name (%rdi), %xmm1, %xmm0
	avx \name (%rdi), %ymm1, %ymm0
	.endr
	.endm

	.macro avx_unary from, to, names:vararg
	.irp name, \names
	avx \name %\from\()1, %\to\()0
	avx \name (%rdi), %\to\()0
	.endr
	.endm

	.macro into_rdx text:vararg
	mov %rdi, %rdx
	\text
	mov $0, %edx
	.endm

	.data
	.globl forms
forms:
	any oczsp, %bl, %bx, %ebx, %rbx, add, adc, sub, sbb, and, or, xor, cmp, test
	any oczsp, %bl, %bx, %ebx, %rbx, xadd, xchg
	any zsp, %cl, %cl, %cl, %cl, shl, shr, sar
	any czsp, %cl, %cl, %cl, %cl, rol, ror, rcl, rcr
	any oczsp, $1, $1, $1, $1, shl, shr, sar, rol, ror, rcl, rcr
	any czsp, $5, $5, $5, $5, shl, shr, sar, rol, ror, rcl, rcr
	unary oczsp, inc, dec, neg, not
	unary oc, mul, imul
	wide oc, imul
	.irp name, bsf, bsr
	form z, \name %ebx, %eax
	form z, \name (%rdi), %eax
	form z, \name %rbx, %rax
	.endr
	wide cz, tzcnt, lzcnt
	wide oczsp, popcnt, cmovl, cmovbe, cmovp, cmovo
	.irp name, bt, bts, btr, btc
	form cz, \name %ebx, %eax
	form cz, \name %rbx, %rax
	form cz, \name\()q $37, (%rdi)
	.endr
	.irp name, shld, shrd
	form czsp, \name %cl, %ebx, %eax
	form czsp, \name %cl, %rbx, %rax
	form czsp, \name %cl, %rbx, (%rdi)
	form czsp, \name $7, %rbx, %rax
	.endr
	.irp name, sarx, shlx, shrx, mulx, pdep, pext
	form oczsp, \name %ebx, %ecx, %eax
	form oczsp, \name %rbx, %rcx, %rax
	form oczsp, \name %rbx, %rax, %rax
	.endr
	.irp name, andn, bzhi
	form oczs, \name %ebx, %ecx, %eax
	form oczs, \name %rbx, %rcx, %rax
	.endr
	.irp name, blsi, blsr, blsmsk
	form oczs, \name %ebx, %eax
	.endr
	form oczsp, rorx $5, %ebx, %eax
	form oczsp, rorx $45, %rbx, %rax
	form oczsp, adcx %rbx, %rax
	form oczsp, adox %ebx, %eax
	.irp register, %bl, %bx, %rbx
	form oczsp, lock cmpxchg \register, (%rdi)
	form oczsp, exchange_equal lock cmpxchg \register, (%rdi)
	.endr
	form oczsp, lock cmpxchg %ebx, (%rdi)
	form oczsp, exchange_equal lock cmpxchg %ebx, (%rdi)
	form oczsp, cmpxchg %ebx, %ecx
	form oczsp, lock cmpxchg8b (%rdi)
	form oczsp, lock cmpxchg16b (%rdi)
	.irp name, add, sub, adc, sbb, and, or, xor, xadd
	form oczsp, lock \name %ebx, (%rdi)
	.endr
	.irp name, incl, decl, negl, notl, negq
	form oczsp, lock \name (%rdi)
	.endr
	form cz, lock btsl $3, (%rdi)
	.irp name, cbw, cwde, cdqe, cwd, cdq, cqo, cmc, stc, clc, sahf
	form oczsp, \name
	.endr
	form z, lahf
	form z, bswap %eax
	form z, bswap %rax
	form z, movbe (%rdi), %ax
	form z, movbe (%rdi), %eax
	form z, movbe %rax, (%rdi)
	form z, crc32b %bl, %eax
	form z, crc32b %ah, %ecx
	form z, crc32w %bx, %eax
	form z, crc32l %ebx, %eax
	form z, crc32q %rbx, %rax

# What tells of the machine.
	form z, mov %cs, %eax
	form z, mov %ss, %eax
	form z, smsw %eax
	form z, str %eax
	form z, sldt %eax
	form z, sgdt (%rdi)
	form z, sidt (%rdi)
	form z, lar %cx, %eax
	form z, verr %cx
	form z, verw %cx

	.irp type, ps, pd, ss, sd
	sse add\type, sub\type, mul\type, div\type
	sse min\type, max\type, sqrt\type
	sse_with_byte round\type
	sse cmpeq\type, cmplt\type, cmple\type, cmpunord\type
	sse cmpneq\type, cmpnlt\type, cmpnle\type, cmpord\type
	.endr
	.irp type, ps, pd
	sse and\type, andn\type, or\type, xor\type, unpckl\type, unpckh\type
	sse hadd\type, hsub\type, addsub\type
	sse blendv\type
	sse_with_byte shuf\type, blend\type, dp\type
	form z, movmsk\type %xmm1, %eax
	.endr
	sse comiss, comisd, ucomiss, ucomisd, movss, movsd, movq, movddup, movshdup, movsldup
	sse cvtps2pd, cvtpd2ps, cvtss2sd, cvtsd2ss, cvtdq2ps, cvtdq2pd
	sse cvtps2dq, cvtpd2dq, cvttps2dq, cvttpd2dq
	.irp register, %eax, %rax
	.irp name, cvtss2si, cvtsd2si, cvttss2si, cvttsd2si
	form z, \name %xmm1, \register
	.endr
	form z, cvtsi2ss \register, %xmm0
	form z, cvtsi2sd \register, %xmm0
	form z, movd \register, %xmm0
	form z, movd %xmm0, \register
	.endr
	.irp size, b, w, d, q
	sse padd\size, psub\size, pcmpeq\size, pcmpgt\size
	.endr
	.irp size, b, w, d
	sse pabs\size, psign\size, pmins\size, pmaxs\size, pminu\size, pmaxu\size
	form z, pinsr\size $3, %eax, %xmm0
	form z, pinsr\size $1, (%rdi), %xmm0
	form z, pextr\size $3, %xmm0, %eax
	form z, pextr\size $1, %xmm0, (%rdi)
	.endr
	.irp size, b, w
	sse padds\size, paddus\size, psubs\size, psubus\size, pavg\size
	.endr
	.irp sizes, bw, bd, bq, wd, wq, dq
	sse pmovsx\sizes, pmovzx\sizes
	.endr
	.irp sizes, bw, wd, dq, qdq
	sse punpckl\sizes, punpckh\sizes
	.endr
	.irp name, psllw, pslld, psllq, psrlw, psrld, psrlq, psraw, psrad
	sse \name
	.endr
	.irp name, psllw, pslld, psllq, psrlw, psrld, psrlq, psraw, psrad, pslldq, psrldq
	.irp count, 3, 17, 70
	form z, \name $\count, %xmm0
	.endr
	.endr
	sse pand, pandn, por, pxor, ptest, pshufb, pblendvb, psadbw, phminposuw
	sse packsswb, packssdw, packuswb, packusdw, pmaddwd, pmaddubsw
	sse pmullw, pmulld, pmulhw, pmulhuw, pmulhrsw, pmuldq, pmuludq
	sse phaddw, phaddd, phaddsw, phsubw, phsubd, phsubsw
	sse aesenc, aesenclast, aesdec, aesdeclast, aesimc, sha1msg1, rcpps, rsqrtss
	sse_with_byte pshufd, pshuflw, pshufhw, palignr, pblendw, mpsadbw, insertps
	sse_with_byte pclmulqdq, aeskeygenassist, pcmpistri, pcmpistrm
	.irp byte, 0, 4, 0x0c, 0x19, 0x72
	form oczsp, short_texts pcmpestri $\byte, %xmm1, %xmm0
	form oczsp, short_texts pcmpestrm $\byte, %xmm1, %xmm0
	.endr
	form z, movhlps %xmm1, %xmm0
	form z, movlhps %xmm1, %xmm0
	form z, movhps (%rdi), %xmm0
	form z, movlpd (%rdi), %xmm0
	form z, lddqu 1(%rdi), %xmm0
	form z, movntdqa (%rdi), %xmm0
	form z, maskmovdqu %xmm1, %xmm0
	form z, pmovmskb %xmm1, %eax
	form z, pinsrq $1, %rax, %xmm0
	form z, pextrq $1, %xmm0, %rax
	form z, extractps $2, %xmm0, %eax
	form z, cvtsd2si (%rdi), %rax
	form z, movntdq %xmm1, (%rdi)
	form z, movss %xmm1, (%rdi)
	form z, movhps %xmm1, (%rdi)
	form z, movlps %xmm1, (%rdi)
	form z, sha256rnds2 %xmm2, %xmm1

	.irp type, ss, sd
	avx_scalar vadd\type, vdiv\type, vmin\type, vsqrt\type, vcmplt\type
	avx_scalar vfmadd132\type, vfmsub213\type, vfnmadd231\type
	avx_unary xmm, xmm, vcomi\type, vucomi\type
	avx vround\type $9, (%rdi), %xmm1, %xmm0
	avx vround\type $4, %xmm2, %xmm1, %xmm0
	avx vmov\type %xmm2, %xmm1, %xmm0
	avx vmov\type (%rdi), %xmm0
	avx vmov\type %xmm1, 8(%rdi)
	avx vcvtsi2\type %rax, %xmm1, %xmm0
	avx_unary xmm, ymm, vbroadcast\type
	.endr
	avx_scalar vcvtss2sd, vcvtsd2ss, vrcpss, vaesenc
	.irp type, ps, pd
	avx_packed vmul\type, vxor\type, vandn\type, vunpckl\type, vhadd\type, vcmpeq\type
	avx_packed vfmadd231\type, vpermil\type
	avx_unary ymm, ymm, vmova\type, vmovu\type, vsqrt\type, vtest\type
	avx vblendv\type %ymm2, %ymm1, %ymm0, %ymm0
	avx vblendv\type %xmm2, (%rdi), %xmm1, %xmm0
	avx vshuf\type $0x1b, (%rdi), %ymm1, %ymm0
	avx vmaskmov\type (%rdi), %ymm1, %ymm0
	avx vmaskmov\type %ymm0, %ymm1, (%rdi)
	avx vmovmsk\type %ymm1, %eax
	.irp name, vmovl\type, vmovh\type
	avx \name (%rdi), %xmm1, %xmm0
	avx \name %xmm1, (%rdi)
	.endr
	.endr
	avx_packed vpaddq, vpsubb, vpsubusb, vpcmpeqb, vpcmpgtd, vpminub, vpmaxsd, vpmulld, vpxor
	avx_packed vpshufb, vpunpcklqdq, vpunpckhbw, vpackusdw, vpsllvd, vpsadbw
	avx_unary xmm, xmm, vmovdqa, vmovq, vmovddup, vpabsd, vptest, vcvtps2pd, vcvtdq2pd, vpmovzxbw
	avx_unary ymm, ymm, vmovdqu, vmovddup, vmovshdup, vptest, vcvtdq2ps, vcvttps2dq
	avx_unary xmm, ymm, vpbroadcastb, vpbroadcastw, vpbroadcastd, vpbroadcastq, vcvtps2pd
	avx_unary xmm, ymm, vcvtdq2pd, vcvtph2ps, vpmovzxbw, vpmovsxbd, vpmovzxbq, vpmovsxdq
	.irp name, vmovdqu, vmovaps, vmovntdq
	avx \name %xmm1, (%rdi)
	avx \name %ymm1, (%rdi)
	.endr
	.irp name, vpermq, vpshufd, vroundps
	avx \name $0x1b, (%rdi), %ymm0
	.endr
	.irp name, vperm2i128, vpalignr, vpblendd
	avx \name $0x13, (%rdi), %ymm1, %ymm0
	.endr
	.irp size, b, w, d, q
	avx vpinsr\size $1, (%rdi), %xmm1, %xmm0
	avx vpextr\size $1, %xmm1, (%rdi)
	.endr
	avx vpinsrq $1, %rax, %xmm1, %xmm0
	avx vpextrq $1, %xmm1, %rax
	avx vcvtsi2sdq (%rdi), %xmm1, %xmm0
	avx vcvtsi2ssl (%rdi), %xmm1, %xmm0
	avx vcvttsd2si %xmm1, %rax
	avx vcvttss2si %xmm1, %eax
	avx vcvtsd2si (%rdi), %eax
	avx vpmaskmovd %ymm0, %ymm1, (%rdi)
	avx vmovd %eax, %xmm0
	avx vmovd %xmm1, %eax
	avx vmovd %xmm1, (%rdi)
	avx vmovq %xmm1, (%rdi)
	avx vmovlhps %xmm2, %xmm1, %xmm0
	avx vmovhlps %xmm2, %xmm1, %xmm0
	avx vinsertps $0x10, (%rdi), %xmm1, %xmm0
	avx vinserti128 $1, (%rdi), %ymm1, %ymm0
	avx vextracti128 $1, %ymm1, %xmm0
	avx vbroadcasti128 (%rdi), %ymm0
	avx vcvtpd2ps %ymm1, %xmm0
	avx vcvtps2ph $0, %ymm1, (%rdi)
	avx vpermd (%rdi), %ymm1, %ymm0
	avx vpmovmskb %ymm1, %eax
	avx vpsllq $7, %ymm1, %ymm0
	avx vpsrld (%rdi), %ymm1, %ymm0
	avx vpcmpistri $0x1a, %xmm1, %xmm0
	avx vpcmpistrm $0x40, %xmm1, %xmm0
	avx paddq %xmm1, %xmm0
	avx vzeroupper
	form z, vzeroall
	form z, vpaddq forms_constant(%rip), %xmm1, %xmm0
	form z, vpshufd $0x1b, forms_constant(%rip), %xmm0
	form z, into_rdx vpaddq 16(%rdx), %xmm1, %xmm0
	form ocz, bextr %ebx, %ecx, %eax
	form oczs, bzhi %rbx, (%rdi), %rax
	form z, cmovl %rbx, %rax
	form z, setb %ah
	form z, lea 3(%rbx, %rcx, 4), %eax
	form oc, imul $7, %rbx, %rax
	form z, movzbl %bh, %eax
	form z, mov %bx, %ax

	.irp name, faddp, fsubp, fsubrp, fmulp, fdivp, fdivrp, fsqrt, fabs, fchs, fxch, frndint
	form z, with_x87 \name
	.endr
	.irp name, fscale, fxtract, fprem, fsin, fld1, fldpi, fldl2e, fldl2t, fldlg2, fldln2
	form z, with_x87 \name
	.endr
	.irp name, flds, filds, fildl, fildll, fadds, fimull, fsts, fstl, fists, fistl, fistpll
	form z, with_x87 \name (%rdi)
	.endr
	.irp name, fisttps, fisttpl, fisttpll, fbstp, fnstcw
	form z, with_x87 \name (%rdi)
	.endr
	form czp, with_x87 fcomi
	form czp, with_x87 fucomi
	form z, with_x87 fcmovb %st(1), %st
	form z, with_x87 fcmovnbe %st(1), %st
	.data
	.quad 0, 0

# skipped WORDS, TEXT: only the emulator runs it, and it leaves unknown the words of this mask.
	.macro skipped words, text:vararg
	.text
1:	cmp %rcx, %rbx
	\text
	setz (%rsi)
	ret
	.section .rodata
2:	.asciz "\text"
	.data
	.quad 1b, 2b, \words
	.endm

	.globl skipped_forms
skipped_forms:
	skipped 0x00030, vpaddd %zmm1, %zmm1, %zmm0
	skipped 0x000c0, vpternlogd $0x96, 0x1000(%rdi, %rcx, 4), %zmm17, %zmm1
	skipped 0x00000, vpaddd %zmm1, %zmm1, %zmm16
	skipped 0x000c0, vprold $3, %zmm16, %zmm1
	skipped 0x00030, vextracti32x4 $1, %zmm1, %xmm0
	skipped 0x000c0, vpmovqd %ymm0, %xmm1
	skipped 0x00200, vmovq %xmm16, %rbx
	skipped 0x00400, vpextrd $1, %xmm17, %ecx
	skipped 0x00800, vcvttsd2usi %xmm0, %rdx
	skipped 0x10000, vucomisd %xmm16, %xmm17
	skipped 0x0000c, vmovdqu64 %xmm16, 16(%rdi)
	skipped 0x0000f, vmovups %ymm16, (%rdi)
	skipped 0x00008, vmovsd %xmm16, 24(%rdi)
	skipped 0x00002, vmovq %xmm16, 8(%rdi)
	skipped 0x00100, kmovd %k1, %eax
	skipped 0x10000, kortestd %k1, %k1
	skipped 0x00000, kxnorw %k1, %k1, %k1
	skipped 0x000f0, vpgatherdd %xmm1, (%rdi, %xmm2, 4), %xmm0
	skipped 0x00f00, cpuid
	skipped 0x10200, rdrand %rbx
	skipped 0x00400, rdtscp
	skipped 0x00000, rdtsc
	skipped 0x00001, stmxcsr (%rdi)
	skipped 0x00000, prefetchw (%rdi)
	.quad 0, 0, 0
forms_constant:
	.quad 0x0123456789abcdef, 0xfedcba9876543210

# apply(struct state *, code)
	.text
	.globl apply
apply:
	push %rbx
	mov %rsi, %r8
	movdqa 32(%rdi), %xmm0
	movdqa 48(%rdi), %xmm1
	movdqa %xmm1, %xmm2
	mov 64(%rdi), %rax
	mov 72(%rdi), %rbx
	mov 80(%rdi), %rcx
	mov 88(%rdi), %rdx
	lea 128(%rdi), %rsi
	call *%r8
	movdqa %xmm0, 32(%rdi)
	movdqa %xmm1, 48(%rdi)
	mov %rax, 64(%rdi)
	mov %rbx, 72(%rdi)
	mov %rcx, 80(%rdi)
	mov %rdx, 88(%rdi)
	pop %rbx
	ret

	.section .note.GNU-stack, "", @progbits
