#pragma once

#include "lake/files/file_reader.hpp"
#include "lake/paimon/merge/merge_engine.hpp"

namespace keyjoin {

struct SortedFile {
	//! For messages.
	string path;
	//! The cursor has the `fields` of the MergeRules.
	std::function<unique_ptr<RowCursor>()> open;
};

//! A record's key, in a form that mostly compares as one number.
struct MergeKey {
	bool operator<(const MergeKey &other) const {
		return prefix != other.prefix ? prefix < other.prefix
		                              : rest_size + other.rest_size > 0 && Rest() < other.Rest();
	}
	bool operator==(const MergeKey &other) const {
		return prefix == other.prefix && rest_size == other.rest_size && (rest_size == 0 || Rest() == other.Rest());
	}
	string_view Rest() const {
		return {rest, rest_size};
	}

	uint64_t prefix;
	//! Empty for a key that is one integer.
	const char *rest;
	uint32_t rest_size;
	RecordId record;
};

//! Reads files whose keys ascend from the first to the last. It holds one file open, and one chunk of it.
class SortedRunReader {
public:
	SortedRunReader(const MergeRules &rules, vector<SortedFile> files);

	//! Reads on if all of the chunk was taken. False at the end. Throws LAKE.DAMAGED for keys that do not ascend.
	bool Fill();

	//! Not yet taken. They are those of the chunk's last rows.
	std::span<const MergeKey> pending;
	optional_ptr<DataChunk> chunk;

private:
	void EncodeKeys();
	template <class T>
	void EncodeIntegers(Vector &values);
	void CheckOrder();

	vector<SortedFile> files;
	idx_t next_file = 0;
	unique_ptr<RowCursor> cursor;
	bool has_nullable_key;
	RowOrder order;
	unsafe_vector<MergeKey> keys;
	//! The last key of the chunk before.
	optional<pair<uint64_t, string>> previous;
};

} // namespace keyjoin
