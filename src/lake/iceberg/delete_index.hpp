#pragma once

#include "lake/iceberg/manifests.hpp"

namespace keyjoin {

struct IcebergDeleteFile {
	explicit IcebergDeleteFile(const IcebergEntry &entry);

	//! As recorded.
	string path;
	string format;
	int64_t sequence_number;
	//! Set for a deletion vector: where it lies in its Puffin file, and how long it is.
	optional<pair<idx_t, idx_t>> vector_bytes;
	//! As recorded, if it is known to name only one.
	string data_file;
};

//! The equality delete files of one partition that compare the same columns.
struct EqualityDeleteGroup {
	//! Tells it from the snapshot's other groups.
	string name;
	vector<FieldId> field_ids;
	vector<IcebergDeleteFile> files;
	int64_t last_sequence_number = 0;
};

//! What applies to one data file.
struct IcebergDeletes {
	bool IsEmpty() const {
		return by_position.empty() && by_equality.empty();
	}

	vector<shared_ptr<const IcebergDeleteFile>> by_position;
	//! Within a group, only the files with a greater sequence number than the data file's.
	vector<shared_ptr<const EqualityDeleteGroup>> by_equality;
};

//! A snapshot's delete files, by what they can apply to. Threads may `Add` together, and later `Find` together.
class DeleteIndex {
public:
	void Add(const IcebergEntry &entry, const IcebergMetadata &metadata);
	IcebergDeletes Find(const IcebergEntry &data_file) const;

private:
	using Files = vector<shared_ptr<const IcebergDeleteFile>>;
	using Groups = std::map<vector<FieldId>, shared_ptr<EqualityDeleteGroup>>;

	mutex lock;
	//! By ComparablePath.
	TextMap<Files> by_data_file;
	TextMap<Files> by_partition;
	//! Those that apply to every partition are under the empty key.
	TextMap<Groups> equality_groups;
};

inline constexpr FieldId DELETED_FILE_PATH_ID = 2147483546;
inline constexpr FieldId DELETED_POSITION_ID = 2147483545;

} // namespace keyjoin
