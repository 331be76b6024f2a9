# ruff: noqa: E501
"""Worked examples of instructions, by the file of kernels-under-test/interpreter that has them.

A line is `instructions | before | after`, below the architecture that it is for. A value is a Python
expression, in which `lane` is each lane's number. A float is a float32, `h` packs float16s from the
low half up, and `d` is a float64. `v0:1` is a pair of registers, and `mem` lists the words at
s[24:25]. Every register starts as OLD, and one that `after` does not name must keep its value.
"""

EXAMPLES = {}

EXAMPLES["integer"] = """
gfx942
v_sub_u32 v0, v1, v2 | v1=lane v2=5 | v0=lane-5
v_subrev_u32 v0, v1, v2 clamp | v1=5 v2=lane | v0=where(lane>5,lane-5,0)
v_add_i32 v0, v1, v2 clamp | v1=0x7ffffff0 v2=100 | v0=0x7fffffff
v_med3_i32 v0, v1, -3, 4 | v1=lane-10 | v0=clip(lane-10,-3,4)
v_mul_hi_i32 v0, v1, v2 | v1=-2**31 v2=6 | v0=-3
v_mad_i32_i24 v0, v1, v2, 1 | v1=0x12fffffe v2=3 | v0=-5
v_add_co_u32 v0, vcc, v1, v2 | v1=-2 v2=lane | v0=lane-2 vcc=~3
v_subb_co_u32 v0, vcc, v1, v2, vcc | v1=1 v2=1 vcc=5 | v0=where((lane==0)+(lane==2),-1,0) vcc=5
v_mad_u64_u32 v[0:1], s[0:1], v2, v2, v[4:5] | v2=-1 v4:5=2**33 | v0:1=1 s0:1=-1
v_lshl_add_u64 v[0:1], v[2:3], 2, s[0:1] | v2:3=2**31 s0:1=7 | v0:1=2**33+7
gfx1100
v_add_co_ci_u32 v0, vcc_lo, v1, 0, vcc_lo | v1=-1 vcc=1 | v0=where(lane==0,0,-1) vcc=1
v_mad_i16 v0.l, v1.l, v1.h, v2.l clamp | v1=0x7000fffe v2=0 | v0=0xaaaa8000
v_maxmin_u32 v0, v1, 3, 9 | v1=lane | v0=clip(lane,3,9)
"""

EXAMPLES["bitwise"] = """
gfx942
v_bfe_i32 v0, v1, 4, 4 | v1=0x1e0 | v0=-2
v_bfe_u32 v0, v1, 4, 0 | v1=-1 | v0=0
v_perm_b32 v0, v1, v2, v3 | v1=0x80112233 v2=0x44556677 v3=0x0b0c0401 | v0=0xff003366
v_alignbit_b32 v0, v1, v2, 8 | v1=0x11223344 v2=0x55667788 | v0=0x44556677
v_ashrrev_i64 v[0:1], 36, v[2:3] | v2:3=-2**40 | v0:1=-16
v_lshlrev_b16 v0, 17, v1 | v1=0x18001 | v0=2
v_ffbh_u32 v0, v1 | v1=lane>0 | v0=where(lane>0,31,-1)
v_cndmask_b32 v0, v1, -v2, s[0:1] | v1=1.0 v2=2.0 s0:1=2**40 | v0=where(lane==40,-2.0,1.0)
v_accvgpr_write_b32 a3, v1; v_accvgpr_read_b32 v0, a3 | v1=lane | v0=lane
gfx950
v_bitop3_b32 v0, v1, v2, v3 bitop3:0x6a | v1=0xf0 v2=0xcc v3=0xaa | v0=0x6a
"""

EXAMPLES["floating"] = """
gfx942
v_fma_f32 v0, v1, v1, -1.0 | v1=1+2**-12 | v0=2**-11+2**-24
v_fmac_f32 v0, v1, v2 | v0=1.0 v1=2.0 v2=3.0 | v0=7.0
v_fmamk_f32 v0, v1, 0x41200000, v2 | v1=2.0 v2=3.0 | v0=23.0
v_max_f32 v0, v1, v2 | v1=nan v2=-3.0 | v0=-3.0
v_min_f32 v0, v1, v2 | v1=0.0 v2=-0.0 | v0=-0.0
v_med3_f32 v0, v1, -1.0, 2.0 | v1=lane-5.0 | v0=clip(lane-5.0,-1,2)
v_rndne_f32 v0, v1 | v1=lane+0.5 | v0=(lane+1)//2*2.0
v_fract_f32 v0, v1 | v1=-2.0**-40 | v0=1-2**-24
v_exp_f32 v0, v1 | v1=where(lane>0,3.0,-130.0) | v0=where(lane>0,8.0,0.0)
v_sin_f32 v0, v1 | v1=1000.25 | v0=1.0
v_ldexp_f64 v[0:1], v[2:3], -2 | v2:3=d(3) | v0:1=d(0.75)
v_fma_f16 v0, v1, v2, v3 | v1=h(1.5) v2=h(1+3*2**-10) v3=h(2**-24) | v0=0xaaaa3e05
gfx1201
v_maximum_f32 v0, v1, v2 | v1=nan v2=1.0 | v0=nan
v_s_rcp_f32 s0, s1 | s1=4.0 | s0=0.25
s_fmac_f16 s0, s1, s2 | s0=h(1,7) s1=h(2) s2=h(3) | s0=h(7)
"""

EXAMPLES["comparisons"] = """
gfx942
v_cmp_lt_i32 vcc, v1, 0 | v1=lane-2 | vcc=3
v_cmp_lt_u32 vcc, v1, 3 | v1=lane-2 | vcc=0b11100
v_cmp_gt_i16 s[0:1], 0, v1 | v1=where(lane==1,0x8000,-65536) | s0:1=2
v_cmp_nlt_f32 vcc, v1, v2 | v1=where(lane==3,nan,0.0) v2=1.0 | vcc=8
v_cmp_lg_f16 vcc, v1, v2 | v1=h(nan) v2=h(1) | vcc=0
v_cmp_class_f32 vcc, v1, v2 | v1=-2.0**-140 v2=1<<lane%32 | vcc=16+2**36
v_cmp_eq_u64 vcc, v[2:3], s[0:1] | v2:3=lane<<32 s0:1=2**33 | vcc=4
v_cmpx_gt_u32 vcc, 4, v1 | v1=lane exec=0x1e | vcc=0xe exec=0xe
gfx1100
v_cmpx_gt_u32 4, v1 | v1=lane exec=0x1e | exec=0xe
gfx1201
s_cmp_lt_f32 s0, 1.0 | s0=0.5 | scc=1
"""

EXAMPLES["conversions"] = """
gfx942
v_cvt_i32_f32 v0, v1 | v1=choose(lane%4,[-2.9,nan,3e9,-3e9]) | v0=choose(lane%4,[-2,0,2**31-1,2**31])
v_cvt_u32_f32 v0, v1 | v1=choose(lane%3,[-2.0,3e9,5e9]) | v0=choose(lane%3,[0,3*10**9,-1])
v_cvt_f32_ubyte2 v0, v1 | v1=0x11fe3344 | v0=254.0
v_cvt_f16_f32 v0, v1 | v1=(lane-32)*2.0**-26 | v0=h((lane-32)*2.0**-26)
v_cvt_f16_f32 v0, v1 | v1=65490.0+lane | v0=where(lane<30,0x7bff,0x7c00)
v_cvt_f32_f16 v0, v1 | v1=lane | v0=lane*2.0**-24
v_cvt_pkrtz_f16_f32 v0, v1, v2 | v1=1.9999 v2=-1e9 | v0=0xfbff3fff
v_cvt_pk_i16_i32 v0, v1, v2 | v1=-40000 v2=5 | v0=0x58000
gfx950
v_cvt_pk_bf16_f32 v0, v1, v2 | v1=0x3f808000 v2=0x3f818000 | v0=0x3f823f80
"""

EXAMPLES["small_floats"] = """
gfx942
v_cvt_f32_fp8_sdwa v0, v1 src0_sel:BYTE_2 | v1=0x7f0000 | v0=240.0
v_cvt_pk_f32_bf8_sdwa v[0:1], v2 src0_sel:WORD_1 | v2=0xc0010000 | v0=2.0**-17 v1=-1.0
v_cvt_pk_fp8_f32 v0, v1, v2 op_sel:[0,0,1] | v1=-1e-9 v2=250.0 | v0=0x8000aaaa
v_cvt_pk_fp8_f32 v0, v1, v2 | v1=1.0625 v2=1.1875 | v0=0xaaaa4240
v_cvt_sr_fp8_f32 v0, v1, v2 op_sel:[0,0,1,0] | v1=1.03125 v2=lane<<26 | v0=0xaaaa40aa+(lane>=48)*256
gfx950
v_cvt_pk_fp8_f32 v0, v1, v2 | v1=-1e-9 v2=480.0 | v0=0xaaaa7f80
s_setreg_imm32_b32 hwreg(1, 23, 1), 1; v_cvt_pk_fp8_f32 v0, v1, v1 | v1=480.0 | v0=0xaaaa7e7e
v_cvt_pk_bf8_f32 v0, v1, v2 | v1=1e6 v2=-1.0 | v0=0xaaaabc7c
v_cvt_scalef32_pk_f32_fp4 v[0:1], v2, v3 op_sel:[0,1,0] | v2=0xf10000 v3=4.5 | v0=2.0 v1=-24.0
v_cvt_scalef32_pk_fp4_f32 v0, v1, v2, v3 op_sel:[0,0,1,0] | v1=5.0 v2=-99.0 v3=2.0 | v0=0xaaaaf4aa
v_cvt_scalef32_pk_f16_fp8 v0, v1, 0.5 op_sel:[1,0,0] | v1=0x40380000 | v0=h(0.5,1)
gfx1201
v_cvt_f32_fp8 v0, v1 byte_sel:3 | v1=0x7e000000 | v0=448.0
v_cvt_pk_f32_fp8 v[0:1], v2.h | v2=0x38010000 | v0=2.0**-9 v1=1.0
"""

EXAMPLES["dot_products"] = """
gfx942
v_dot4_i32_i8 v0, v1, v2, 1 | v1=0xff020304 v2=0x80010101 | v0=138
v_dot4c_i32_i8 v0, v1, v1 | v0=1 v1=0xfe | v0=5
v_dot8_u32_u4 v0, v1, v1, v2 clamp | v1=-1 v2=-100 | v0=-1
v_dot2_i32_i16 v0, v1, v2, 0 | v1=0xffff0002 v2=0x00030004 | v0=5
gfx1100
v_dot4_i32_iu8 v0, v1, v2, 0 neg_lo:[0,1,0] | v1=0xff v2=0xfe | v0=-510
v_dot2_f32_f16 v0, v1, v2, 1.0 neg_hi:[1,0,0] | v1=h(2,3) v2=h(5,7) | v0=-10.0
v_dot2_f32_bf16 v0, v1, v1, 0 | v1=0x40004040 | v0=13.0
gfx1201
v_dot4_f32_fp8_bf8 v0, v1, v2, 1.0 | v1=0x4000 v2=0xc400 | v0=-7.0
"""

EXAMPLES["operands"] = """
gfx942
v_add_f32 v0, -abs(v1), s0 mul:4 | v1=-3.0 s0=1.0 | v0=-8.0
v_add_f32 v0, v1, v1 clamp | v1=choose(lane%4,[-1,0.25,9,nan]) | v0=choose(lane%4,[0,0.5,1,0])
v_add_f64 v[0:1], -v[2:3], 0.5 div:2 | v2:3=d(2) | v0:1=d(-0.75)
v_cmp_eq_f64 vcc, 0x40590000, v[2:3] | v2:3=d(100) | vcc=-1
v_add_f16 v0, 0.5, v1 | v1=h(1,9) | v0=h(1.5)
v_mov_b32 v0, 7 | exec=2**63+1 | v0=where(lane%63,OLD,7)
s_setreg_imm32_b32 hwreg(1, 4, 2), 0; v_mul_f32 v0, 0.5, v1 | v1=-2.0**-126 | v0=-0.0
s_setreg_imm32_b32 hwreg(1, 4, 2), 2; v_mul_f32 v0, 4.0, v1 | v1=2.0**-127 | v0=0.0
gfx1100
s_round_mode 4; v_cvt_f16_f32 v0.l, v1 | v1=1.0001 | v0=0xaaaa3c01
"""

EXAMPLES["vector_alu"] = """
gfx942
v_mov_b32_sdwa v0, sext(v1) dst_sel:DWORD src0_sel:BYTE_1 | v1=0x8000 | v0=-128
v_or_b32_sdwa v0, v1, v1 dst_sel:BYTE_2 dst_unused:UNUSED_PRESERVE | v1=0x1234 | v0=0xaa34aaaa
v_or_b32_sdwa v0, v1, v1 dst_sel:WORD_1 dst_unused:UNUSED_PAD | v1=0x51234 | v0=0x12340000
v_or_b32_sdwa v0, v1, v1 dst_sel:BYTE_1 dst_unused:UNUSED_SEXT | v1=0x81 | v0=0xffff8100
v_add_f16_sdwa v0, v1, v1 dst_unused:UNUSED_PAD src1_sel:WORD_1 | v1=h(1,2) | v0=h(3)
v_max_i16_sdwa v0, v1, v1 dst_sel:DWORD dst_unused:UNUSED_PRESERVE | v1=-2 | v0=0xfffe
v_mad_u16 v0, v1, v1, 1 op_sel:[1,0,0,1] | v1=0x30002 | v0=0x7aaaa
s_set_gpr_idx_on s0, gpr_idx(SRC0); v_mov_b32 v0, v1; s_set_gpr_idx_off | s0=2 v3=9 | v0=9 m0=0xaaaa1a02
gfx1100
v_sub_f16 v0.h, v1.l, v1.h | v1=h(5,2) | v0=0x4200aaaa
v_cndmask_b16 v0.h, v1.l, v1.h, s0 | v1=0x20001 s0=1 | v0=where(lane,0x1aaaa,0x2aaaa)
s_round_mode 3; v_add_f32 v0, 1.0, v1 | v1=-2.0**-40 | v0=1-2**-24
"""

EXAMPLES["decode"] = """
gfx1100
v_dual_mov_b32 v0, v1 :: v_dual_mov_b32 v1, v0 | v0=1 v1=2 | v0=2 v1=1
v_dual_fmac_f32 v0, v1, v2 :: v_dual_cndmask_b32 v3, v0, v5 | v0=1.0 v1=2.0 v2=3.0 vcc=0 | v0=7.0 v3=1.0
"""

EXAMPLES["packed"] = """
gfx942
v_pk_add_f16 v0, v1, v2 op_sel:[1,0] op_sel_hi:[0,1] neg_hi:[0,1] | v1=h(1,2) v2=h(4,8) | v0=h(6,-7)
v_pk_mul_f16 v0, v1, 2.0 op_sel_hi:[1,0] | v1=h(1,2) | v0=h(2,4)
v_pk_sub_i16 v1, v1, v2 op_sel_hi:[0,1] clamp | v1=0x8001 v2=0x10005 | v1=0x80008000
v_pk_fma_f32 v[0:1], v[0:1], s[0:1], 1.0 op_sel_hi:[0,1,0] | v0=2.0 s0=3.0 s1=5.0 | v0=7.0 v1=11.0
v_pk_mov_b32 v[0:1], v[2:3], v[4:5] op_sel:[1,0] | v3=3 v4=4 | v0=3 v1=4
v_fma_mix_f32 v0, v1, v2, -v1 op_sel:[1,0,0] op_sel_hi:[1,0,1] | v1=h(1,3) v2=2.0 | v0=5.0
v_fma_mixhi_f16 v0, v1, v1, v1 | v1=1.0 | v0=0x4000aaaa
gfx1100
v_pk_fmac_f16 v0, v1, v1 | v0=h(1,2) v1=h(3,4) | v0=h(10,18)
"""

EXAMPLES["cross_lane"] = """
gfx942
v_mov_b32_dpp v0, v1 quad_perm:[1,0,3,3] | v1=lane | v0=lane//4*4+choose(lane%4,[1,0,3,3])
v_mov_b32_dpp v0, v1 row_shr:2 | v1=lane | v0=where(lane%16<2,OLD,lane-2)
v_mov_b32_dpp v0, v1 row_shl:1 bound_ctrl:1 | v1=lane | v0=where(lane%16<15,lane+1,0)
v_mov_b32_dpp v0, v1 row_ror:1 bank_mask:1 | v1=lane | v0=where(lane%16<4,lane//16*16+(lane-1)%16,OLD)
v_mov_b32_dpp v0, v1 row_bcast:15 row_mask:0xa | v1=lane | v0=where(lane&16,lane//16*16-1,OLD)
v_mov_b32_dpp v0, v1 row_bcast:31 row_mask:0xc | v1=lane | v0=where(lane>31,31,OLD)
v_add_u32_dpp v0, v1, v1 wave_shr:1 | v1=lane exec=0b1110 | v0=where(lane//2==1,2*lane-1,OLD)
v_readfirstlane_b32 s0, v1 | v1=lane exec=2**40 | s0=40
v_writelane_b32 v0, 5, 33; v_readlane_b32 s0, v0, 33 | exec=0 | v0=where(lane==33,5,OLD) s0=5
v_mbcnt_lo_u32_b32 v0, -1, 0; v_mbcnt_hi_u32_b32 v0, -1, v0 | | v0=lane
ds_bpermute_b32 v0, v1, v2 offset:4 | v1=4*lane v2=lane+9 exec=~2 | v0=choose(minimum(lane,2),[0,OLD,(lane+1)%64+9])
ds_permute_b32 v0, v1, v2 | v1=4*lane+4 v2=lane | v0=(lane-1)%64
ds_swizzle_b32 v0, v1 offset:swizzle(SWAP,4) | v1=lane | v0=lane^4
gfx950
v_permlane32_swap_b32 v0, v1 | v0=lane v1=lane+100 | v0=where(lane<32,lane,lane+68) v1=where(lane<32,lane+32,lane+100)
gfx1100
v_mov_b32_dpp v0, v1 dpp8:[7,6,5,4,3,2,1,0] | v1=lane | v0=lane^7
v_mov_b32_dpp v0, v1 row_xmask:1 fi:1 | v1=lane exec=1 | v0=where(lane,OLD,1)
v_permlanex16_b32 v0, v1, s0, s1 | v1=lane s0=0x76543210 s1=0x11111111 | v0=where(lane&8,lane&16^17,lane^16)
v_movrels_b32 v0, v1 | m0=2 v3=lane | v0=lane
v_swap_b16 v0.h, v0.l | v0=0x11112222 | v0=0x22221111
"""

EXAMPLES["scalar_alu"] = """
gfx942
s_add_u32 s0, s2, s3; s_addc_u32 s1, 0, 0 | s2=-1 s3=3 | s0=2 s1=1
s_sub_i32 s0, s1, 1 | s1=2**31 | s0=2**31-1 scc=1
s_movk_i32 s0, 0xff00; s_addk_i32 s0, 0x100 | | s0=0
s_cmpk_gt_u32 s0, 0x8000 | s0=0x8001 | scc=1
s_bfe_i32 s0, s1, 0x40008 | s1=0xf00 | s0=-1 scc=1
s_ashr_i64 s[0:1], s[2:3], 33 | s2:3=2**63 | s0:1=-2**30 scc=1
s_mov_b64 s[0:1], 0xffffff00; s_mov_b64 s[2:3], -2 | | s0:1=0xffffff00 s2:3=-2
s_cselect_b64 s[0:1], 1, 2; s_cmov_b32 s2, 5 | | s0:1=2
s_bitset1_b32 s0, 0; s_ff1_i32_b64 s1, s[2:3] | s2:3=2**40 | s0=OLD+1 s1=40
s_andn2_saveexec_b64 s[0:1], s[2:3] | s2:3=0xff exec=0xf | s0:1=0xf exec=0xf0 scc=1
s_movrels_b32 s0, s1 | m0=3 s4=7 | s0=7
gfx1201
s_mul_u64 s[0:1], s[2:3], s[2:3] | s2:3=2**31+1 | s0:1=(2**31+1)**2
s_pack_hl_b32_b16 s0, s1, s2 | s1=0x11112222 s2=0x33334444 | s0=0x44441111
"""

EXAMPLES["control"] = """
gfx942
s_cbranch_scc0 1; s_mov_b32 s0, 1; s_cbranch_scc1 1; s_mov_b32 s1, 1 | | s1=1
s_cbranch_vccz 1; s_mov_b32 s0, 1; s_cbranch_execnz 1; s_mov_b32 s1, 1 | vcc=2**40 | s0=1
s_add_u32 s0, s0, 1; s_cmp_lt_u32 s0, 9; s_cbranch_scc1 -3 | s0=0 | s0=9
s_call_b64 s[26:27], 1; s_branch 2; s_mov_b32 s0, 1; s_setpc_b64 s[26:27] | | s0=1
s_setvskip 2, 1; v_mov_b32 v0, 1; s_mov_b32 s0, 1; s_setvskip 2, 0; v_mov_b32 v1, 1 | | s0=1 v1=1
gfx1100
s_cbranch_vccz 1; s_mov_b32 s0, 1 | vcc=2**40 |
s_denorm_mode 6; s_getreg_b32 s0, hwreg(1, 4, 4) | | s0=6
"""

EXAMPLES["scalar_memory"] = """
gfx942
s_load_dwordx2 s[0:1], s[24:25], s2 offset:4 | s2=4 mem=[1,2,3,4] | s0=3 s1=4
s_store_dword s0, s[24:25], 4 | s0=9 mem=[1,2] | mem=[1,9]
s_atomic_dec s0, s[24:25], 0 glc | s0=7 mem=[0] | s0=0 mem=[7]
s_mov_b64 s[28:29], s[24:25]; s_mov_b64 s[30:31], 4; s_buffer_load_dwordx2 s[0:1], s[28:31], 0 | mem=[1,2] | s0=1 s1=0
gfx1201
s_load_i8 s0, s[24:25], 1 | mem=[0x8000] | s0=-128
"""

# A descriptor in s[28:31] for the first s0 bytes of the memory.
BUFFER = "s_mov_b64 s[28:29], s[24:25]; s_mov_b32 s30, s0; s_mov_b32 s31, 0x31004000;"

EXAMPLES["vector_memory"] = f"""
gfx942
global_load_dwordx2 v[0:1], v0, s[24:25] offset:-4 | v0=4*lane+4 mem=range(65) | v0=lane v1=lane+1
v_lshl_add_u64 v[100:101], v[2:3], 0, s[24:25]; flat_store_dword v[100:101], v1 | v1=lane v2:3=4*lane mem=[9]*64 | mem=range(64)
scratch_store_dword off, v1, off offset:12; scratch_load_dword v0, v2, s0 | v1=lane v2=4 s0=8 | v0=lane
s_mov_b64 s[26:27], src_shared_base; v_mov_b32 v100, v2; v_mov_b32 v101, s27; ds_write_b32 v2, v1; flat_load_dword v0, v[100:101] | v1=lane v2=4*lane | v0=lane
{BUFFER} buffer_load_dwordx2 v[0:1], v2, s[28:31], 0 offen | s0=12 v2=4*lane mem=[1,2,3,4] | v0=(lane<3)*(lane+1) v1=(lane<2)*(lane+2)
{BUFFER} buffer_store_dwordx2 v[0:1], off, s[28:31], 4 offset:4 | s0=12 v0=7 mem=[1,2,3,4] | mem=[1,2,7,4]
{BUFFER} buffer_load_dword v1, s[28:31], 0 offen lds; ds_read_b32 v0, v1 offset:16 | s0=8 m0=16 v1=4*lane mem=[5,6] | v0=(lane<2)*(lane+5)
gfx1201
{BUFFER} buffer_load_u16 v0, v1, s[28:31], null offen | s0=4 v1=2*lane mem=[0x20001,9] | v0=(lane<2)*(lane+1)
"""

EXAMPLES["transfer"] = """
gfx942
global_load_sbyte v0, v1, s[24:25] | v1=1 mem=[0x8000] | v0=-128
global_load_ubyte_d16_hi v0, v1, s[24:25] | v1=1 mem=[0x8000] | v0=0x800000
global_store_short_d16_hi v1, v0, s[24:25] | v0=0x12345678 v1=0 mem=[-1] | mem=[0xffff1234]
global_load_dwordx4 v[0:3], v4, s[24:25] | v4=16*lane exec=2**38-1 mem=range(152) | v0=where(lane<38,4*lane,OLD) v1=where(lane<38,4*lane+1,OLD) v2=where(lane<38,4*lane+2,OLD) v3=where(lane<38,4*lane+3,OLD)
global_load_dwordx3 v[0:2], v3, s[24:25] | v3=0 mem=[1,2,3] | v0=1 v1=2 v2=3
gfx1100
global_load_d16_i8 v0, v1, s[24:25] | v1=1 mem=[0x8000] | v0=0xaaaaff80
global_load_d16_hi_b16 v0, v1, s[24:25] | v1=0 mem=[0x1234] | v0=0x1234aaaa
"""

EXAMPLES["atomics"] = """
gfx942
global_atomic_add v0, v1, v2, s[24:25] sc0 | v1=0 v2=2 mem=[1] | v0=2*lane+1 mem=[129]
global_atomic_smin_x2 v0, v[2:3], s[24:25] | v0=0 v2:3=lane-5 mem=[1,0] | mem=[-5,-1]
global_atomic_cmpswap v0, v[2:3], s[24:25] | v0=0 v2=lane+100 v3=lane mem=[7] | mem=[107]
global_atomic_pk_add_bf16 v0, v1, s[24:25] | v0=0 v1=0x40003f80 mem=[0] | mem=[0x43004280]
gfx1201
global_atomic_inc_u32 v0, v1, s[24:25] | v0=0 v1=9 mem=[0] | mem=[2]
global_atomic_max_num_f32 v0, v1, v2, s[24:25] th:TH_ATOMIC_RETURN | v1=0 v2=-1.0 exec=1 mem=[0xc0000000] | v0=where(lane,OLD,0xc0000000) mem=[0xbf800000]
"""

EXAMPLES["lds"] = """
gfx942
ds_write2_b32 v1, v2, v3 offset0:1 offset1:65; ds_read2st64_b32 v[4:5], v6 offset1:1 | v1=4*lane v2=lane v3=-lane v6=4*lane+4 | v4=lane v5=-lane
ds_write_b128 v1, v[4:7]; ds_read_i16 v0, v1 offset:14 | v1=16*lane v7=-lane<<16 | v0=-lane
ds_write_b32 v1, v2; ds_cmpst_rtn_b32 v0, v1, v2, v3; ds_read_b32 v4, v1 | v1=4*lane v2=1 v3=2 | v0=1 v4=2
ds_write_b32 v1, v1; ds_add_f32 v1, v2; ds_read_b32 v0, v1 | v1=0 v2=0.5 | v0=32.0
gfx950
ds_write_b16 v1, v2; ds_read_b64_tr_b16 v[4:5], v3 | v1=2*lane v2=lane v3=lane%16*8 | v4=lane%16*0x10001+0x100000 v5=lane%16*0x10001+0x300020
gfx1100
ds_store_b32 v1, v2; ds_cmpstore_b32 v1, v3, v2; ds_load_b32 v0, v1 | v1=4*lane v2=1 v3=2 | v0=2
ds_store_addtid_b32 v2 offset:4; ds_load_b32 v0, v1 offset:12 | m0=8 v1=4*lane v2=lane | v0=lane
"""
