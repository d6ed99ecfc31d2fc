#pragma once

#include "rows/row_codec.hpp"

namespace keyjoin {

//! A distinct key's number within its window.
using KeyId = uint32_t;
using KeyIds = unsafe_vector<KeyId>;
inline constexpr KeyId NO_KEY = NumericLimits<KeyId>::Maximum();

//! Stands for a key in the table, so that most probes touch one cache line. It holds a short key whole.
struct KeyTag {
	uint64_t word;
	uint32_t tail;

	static KeyTag Of(string_view key);
	bool operator==(const KeyTag &) const = default;
};

//! Numbers the distinct encoded keys from 0, in order of first appearance. Threads may `Find` together.
class KeyTable {
public:
	explicit KeyTable(idx_t expected_count);

	//! The table outgrows the processor's cache, so callers announce a chunk's keys before they probe for any.
	void Prefetch(KeyTag tag) const;
	//! A key is new if its id equals the `Count()` before the call.
	KeyId Insert(string_view key, KeyTag tag);
	//! NO_KEY if it was never inserted.
	KeyId Find(string_view key, KeyTag tag) const;

	string_view operator[](KeyId id) const {
		return keys[id];
	}
	idx_t Count() const {
		return keys.Count();
	}
	idx_t TotalBytes() const {
		return keys.TotalBytes();
	}

private:
	struct Slot {
		uint64_t word = 0;
		uint32_t tail = 0;
		KeyId id = NO_KEY;
	};

	idx_t Home(KeyTag tag) const;
	//! The key's slot, or the empty one where it belongs.
	idx_t Probe(string_view key, KeyTag tag) const;
	void Grow();

	ByteStrings keys;
	//! Open addressing. The size is a power of two, and at most half are taken.
	unsafe_vector<Slot> slots;
};

//! The encoded keys of one chunk's rows, ready for probing.
class ChunkKeys {
public:
	void Encode(const RowEncoder &encoder, idx_t row_count);
	void Prefetch(const KeyTable &table) const;

	KeyId InsertInto(KeyTable &table, idx_t row) const {
		return table.Insert(keys[row], tags[row]);
	}
	KeyId FindIn(const KeyTable &table, idx_t row) const {
		return table.Find(keys[row], tags[row]);
	}

private:
	ByteStrings keys;
	unsafe_vector<KeyTag> tags;
};

//! Orders `ids` by the leading 64 bits of the first column of `rows[id]`, whose physical type is `type`.
//! Neighbouring keys then share a request, and the store reads each index page once. Results do not depend on it.
void SortForLocality(unsafe_vector<KeyId> &ids, const ByteStrings &rows, PhysicalType type);

} // namespace keyjoin
