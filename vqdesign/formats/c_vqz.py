"""The reader of .vqz files in a C header: C99, with no allocation. docs/vqz.md has the format.

As in c_functions.py, every local name ends in an underscore, so that none can hide a table.
"""

from collections.abc import Mapping
from string import Template

import numpy as np

from vqdesign.arrays import Ints
from vqdesign.formats import vqz
from vqdesign.formats.c_header import array

_FILE = """\
/* Reading a .vqz file of this code, which lies whole in memory:
 *
 *     ${name}_vqz file;
 *     int32_t indices[$columns];
 *     int status = ${name}_vqz_open(&file, bytes, size);
 *     if (status == 0)
 *         while ((status = ${name}_vqz_next(&file, indices)) > 0) { decode the indices }
 *
 * A status below 0 is one of these. */
enum {
    ${NAME}_VQZ_NOT_VQZ = -1,
    ${NAME}_VQZ_NEWER = -2,
    ${NAME}_VQZ_OTHER_CODE = -3,
    ${NAME}_VQZ_CUT_SHORT = -4,
    ${NAME}_VQZ_DAMAGED = -5
};

typedef struct {
    uint64_t rows;
    /* An array's axes after its first. Or a picture's height, width, channels, bits for a sample,
     * block height, block width, and 1 for CMYK. */
    uint32_t shape[$most_axes];
    int shape_count, is_picture;
    /* The rest is the reader's own. */
    const unsigned char *at_, *stop_;
    uint64_t state_;
    uint32_t left_;
    int status_;
} ${name}_vqz;

static inline uint32_t ${name}_vqz_u32(const unsigned char *p_) {
    return p_[0] | (uint32_t)p_[1] << 8 | (uint32_t)p_[2] << 16 | (uint32_t)p_[3] << 24;
}

/* Continues the CRC-32 over a part, and compares it with the one that follows the part. */
static inline int ${name}_vqz_sealed(uint32_t *crc_, const unsigned char *p_, size_t size_) {
    static const uint32_t nibbles_[16] = {
        0x00000000, 0x1db71064, 0x3b6e20c8, 0x26d930ac, 0x76dc4190, 0x6b6b51f4, 0x4db26158,
        0x5005713c, 0xedb88320, 0xf00f9344, 0xd6d6a3e8, 0xcb61b38c, 0x9b64c2b0, 0x86d3d2d4,
        0xa00ae278, 0xbdbdf21c};
    uint32_t c_ = ~*crc_;
    for (size_t i_ = 0; i_ < size_; i_++) {
        c_ ^= p_[i_];
        c_ = c_ >> 4 ^ nibbles_[c_ & 15];
        c_ = c_ >> 4 ^ nibbles_[c_ & 15];
    }
    *crc_ = ~c_;
    return *crc_ == ${name}_vqz_u32(p_ + size_);
}

/* Whether the rows fill the shape exactly. */
static inline int ${name}_vqz_filled(const ${name}_vqz *z_) {
    const uint32_t *s_ = z_->shape;
    uint64_t item_ = 1;
    if (z_->is_picture)
        return z_->shape_count == 7 && s_[0] && s_[1] && s_[2] <= 4 && (s_[3] == 8 || s_[3] == 16)
            && s_[6] <= (uint32_t)(s_[2] == 4) && s_[4] <= $d && s_[5] <= $d
            && (uint64_t)s_[2] * s_[4] * s_[5] == $d
            && z_->rows == (uint64_t)((s_[0] - 1) / s_[4] + 1) * ((s_[1] - 1) / s_[5] + 1);
    for (int i_ = 0; i_ < z_->shape_count; i_++) {
        if (!s_[i_] || s_[i_] > ((uint64_t)1 << 40) / item_) return 0;
        item_ *= s_[i_];
    }
    return z_->rows % item_ * $d % item_ == 0;
}

static inline int ${name}_vqz_check(${name}_vqz *z_, const unsigned char *p_, size_t size_) {
    uint32_t crc_ = 0;
    size_t part_;
    for (size_t i_ = 0; i_ < 4 && i_ < size_; i_++)
        if (p_[i_] != (unsigned char)"\\211VQZ"[i_]) return ${NAME}_VQZ_NOT_VQZ;
    if (size_ < 28) return ${NAME}_VQZ_CUT_SHORT;
    if (p_[4] != $version) return ${NAME}_VQZ_NEWER;
    part_ = 28 + 4 * (size_t)p_[7];
    if (size_ < part_ + 4) return ${NAME}_VQZ_CUT_SHORT;
    if (!${name}_vqz_sealed(&crc_, p_, part_)) return ${NAME}_VQZ_DAMAGED;
    if (p_[5] > 1 || p_[6] > 1) return ${NAME}_VQZ_NEWER;
    for (int i_ = 0; i_ < 16; i_++)
        if (p_[12 + i_] != ${name}_vqz_hash[i_]) return ${NAME}_VQZ_OTHER_CODE;
    if (p_[5] != $coding || p_[7] > $most_axes || ${name}_vqz_u32(p_ + 8) != $d)
        return ${NAME}_VQZ_DAMAGED;
    z_->is_picture = p_[6];
    z_->shape_count = p_[7];
    for (int i_ = 0; i_ < p_[7]; i_++) z_->shape[i_] = ${name}_vqz_u32(p_ + 28 + 4 * i_);
    z_->stop_ = p_ + part_;
    for (;;) {
        uint32_t rows_, bytes_;
        p_ += part_ + 4;
        size_ -= part_ + 4;
        if (size_ < 12) return ${NAME}_VQZ_CUT_SHORT;
        rows_ = ${name}_vqz_u32(p_);
        bytes_ = ${name}_vqz_u32(p_ + 4);
        if (bytes_ > size_ - 12) return ${NAME}_VQZ_CUT_SHORT;
        part_ = 8 + (size_t)bytes_;
        if (!${name}_vqz_sealed(&crc_, p_, part_)) return ${NAME}_VQZ_DAMAGED;
        if (!rows_) break;
        if (rows_ > $most_rows || bytes_ < 2 * $word || bytes_ % $word) return ${NAME}_VQZ_DAMAGED;
        z_->rows += rows_;
    }
    if (part_ != 16 || size_ != 20 || !${name}_vqz_filled(z_)
        || z_->rows != (${name}_vqz_u32(p_ + 8) | (uint64_t)${name}_vqz_u32(p_ + 12) << 32))
        return ${NAME}_VQZ_DAMAGED;
    return 0;
}

/* Verifies every checksum, and fills in the rows and the shape. Returns 0, or an error. The bytes
 * must stay in place while rows are read. */
static inline int ${name}_vqz_open(${name}_vqz *z_, const void *bytes_, size_t size_) {
    z_->rows = z_->state_ = z_->left_ = 0;
    z_->shape_count = z_->is_picture = 0;
    z_->at_ = z_->stop_ = NULL;
    z_->status_ = ${name}_vqz_check(z_, (const unsigned char *)bytes_, size_);
    if (z_->status_) z_->rows = 0;
    return z_->status_;
}

/* Takes a word of the chunk. Past its end, that is an error. */
static inline uint64_t ${name}_vqz_word(${name}_vqz *z_) {
    const unsigned char *p_ = z_->at_;
    if (p_ == z_->stop_) {
        z_->status_ = ${NAME}_VQZ_DAMAGED;
        return 1;
    }
    z_->at_ += $word;
    return $word_value;
}

$row
/* Reads one row of indices, each in range. Returns 1, or 0 after the last row, or an error. */
static inline int ${name}_vqz_next(${name}_vqz *z_, int32_t *indices_) {
    const uint64_t low_ = (uint64_t)1 << 8 * $word;
    if (z_->status_) return z_->status_;
    if (!z_->left_) {
        const unsigned char *p_ = z_->stop_ + 4;
        z_->left_ = ${name}_vqz_u32(p_);
        if (!z_->left_) return 0;
        z_->at_ = p_ + 8;
        z_->stop_ = z_->at_ + ${name}_vqz_u32(p_ + 4);
        z_->state_ = ${name}_vqz_word(z_);
        z_->state_ += ${name}_vqz_word(z_) * low_;
        if (z_->state_ < low_) return z_->status_ = ${NAME}_VQZ_DAMAGED;
    }
    ${name}_vqz_row(z_, indices_);
    z_->left_ -= 1;
    if (!z_->left_ && (z_->state_ != low_ || z_->at_ != z_->stop_))
        z_->status_ = ${NAME}_VQZ_DAMAGED;
    return z_->status_ ? z_->status_ : 1;
}"""

_MIXED_RADIX = """\
/* The indices are the digits of one number, in a mixed radix. */
static inline void ${name}_vqz_row(${name}_vqz *z_, int32_t *indices_) {
    for (long j_ = 0; j_ < $columns; j_++) {
        const uint32_t size_ = ${name}_vqz_sizes[j_];
        while (z_->state_ >> 16 < size_) z_->state_ = z_->state_ << 16 | ${name}_vqz_word(z_);
        indices_[j_] = (int32_t)(z_->state_ % size_);
        z_->state_ /= size_;
    }
}
"""

_RANS = """\
static inline void ${name}_vqz_refill(${name}_vqz *z_) {
    if (!(z_->state_ >> 32)) z_->state_ = z_->state_ << 32 | ${name}_vqz_word(z_);
}

static inline uint64_t ${name}_vqz_bits(${name}_vqz *z_, int count_) {
    const uint64_t value_ = z_->state_ & (((uint64_t)1 << count_) - 1);
    z_->state_ >>= count_;
    ${name}_vqz_refill(z_);
    return value_;
}

/* Range asymmetric numeral systems (rANS). The row's class and its earlier indices pick a table. */
static inline void ${name}_vqz_row(${name}_vqz *z_, int32_t *indices_) {
    uint32_t class_ = 0, node_ = 0;
    for (uint32_t j_ = 0; j_ < $columns; j_++) {
        const uint32_t group_ = ${name}_vqz_groups[node_];
        const uint32_t t_ = ${name}_vqz_choice[(class_ * $columns + j_) * $groups + group_];
        const uint32_t *below_ = ${name}_vqz_cumulative + ${name}_vqz_starts[t_];
        const uint32_t last_ = ${name}_vqz_starts[t_ + 1] - ${name}_vqz_starts[t_] - 1;
        const uint32_t slot_ = (uint32_t)(z_->state_ & 0xffffff);
        uint32_t i_ = 0, high_ = last_;
        while (i_ < high_) {
            const uint32_t middle_ = (i_ + high_ + 1) / 2;
            if (below_[middle_] <= slot_) i_ = middle_;
            else high_ = middle_ - 1;
        }
        high_ = i_ < last_ ? below_[i_ + 1] : 0x1000000;
        z_->state_ = (z_->state_ >> 24) * (high_ - below_[i_]) + (slot_ - below_[i_]);
        ${name}_vqz_refill(z_);
        if (i_ == last_ && ${name}_vqz_escapes[t_]) {
            int length_ = 0;
            uint64_t whole_;
            while (length_ < 32 && !${name}_vqz_bits(z_, 1)) length_++;
            whole_ = last_ + ((uint64_t)1 << length_) - 1 + ${name}_vqz_bits(z_, length_);
            if (whole_ >> 31) z_->status_ = ${NAME}_VQZ_DAMAGED;
            else i_ = (uint32_t)whole_;
        }
        indices_[j_] = (int32_t)i_;
        if ($classes > 1 && j_ == 0) class_ = i_;
        if (${name}_vqz_steps[class_ * $columns + j_])
            node_ = ${name}_vqz_transitions[node_ * $period + i_ % $period];
    }
}
"""


def reader(
    name: str, code_hash: bytes, d: int, sizes: tuple[int, ...], model: Mapping[str, Ints] | None
) -> list[str]:
    """Return the header's sections. An entropy `model` has the arrays that `_RANS` names."""
    arrays: dict[str, Ints] = {"hash": np.array([*code_hash])}
    arrays.update(model or {"sizes": np.array(sizes)})
    fields: dict[str, object] = {
        "name": name,
        "NAME": name.upper(),
        "d": d,
        "columns": len(sizes),
        "version": vqz.VERSION,
        "most_axes": vqz.MOST_AXES,
        "most_rows": vqz.most_chunk_rows(len(sizes)),
    }
    if model is None:
        row = _MIXED_RADIX
        fields |= {"coding": 0, "word": 2, "word_value": "p_[0] | (uint32_t)p_[1] << 8"}
    else:
        row, (classes, _, groups) = _RANS, model["choice"].shape
        fields |= {"coding": 1, "word": 4, "word_value": f"{name}_vqz_u32(p_)"}
        fields |= {"classes": classes, "groups": groups, "period": model["transitions"].shape[1]}
    declared = [
        array(_c_type(key, values), f"{name}_vqz_{key}", values.reshape(1, -1))
        for key, values in arrays.items()
    ]
    return [*declared, Template(_FILE).substitute(fields, row=Template(row).substitute(fields))]


def _c_type(key: str, values: Ints) -> str:
    """The narrowest, but for the arrays that the reader points into or subtracts."""
    is_wide = key in ("cumulative", "starts")
    return "uint32_t" if is_wide else f"{np.min_scalar_type(int(values.max()))}_t"
