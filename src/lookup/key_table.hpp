#pragma once

#include "lookup/row_codec.hpp"

namespace keyjoin {

//! A distinct key's number within its window.
using KeyId = uint32_t;
inline constexpr KeyId NO_KEY = NumericLimits<KeyId>::Maximum();

//! Numbers the distinct encoded keys from 0, in order of first appearance. Threads may `Find` together.
class KeyTable {
public:
	//! A key is new if its id equals the `Count()` before the call.
	KeyId Insert(string_view key);
	//! NO_KEY if it was never inserted.
	KeyId Find(string_view key) const;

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
		uint32_t hash = 0;
		KeyId id = NO_KEY;
	};

	//! The key's slot, or the empty one where it belongs.
	idx_t Probe(string_view key, uint32_t hash) const;
	void Grow();

	ByteStrings keys;
	//! Open addressing. The size is a power of two, and at most half are taken.
	unsafe_vector<Slot> slots = unsafe_vector<Slot>(256);
};

//! Orders `ids` by the leading 64 bits of the first column of `rows[id]`, whose physical type is `type`.
//! Neighbouring keys then share a request, and the store reads each index page once. Results do not depend on it.
void SortForLocality(unsafe_vector<KeyId> &ids, const ByteStrings &rows, PhysicalType type);

} // namespace keyjoin
