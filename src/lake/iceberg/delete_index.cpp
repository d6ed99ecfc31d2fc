#include "lake/iceberg/delete_index.hpp"

#include "formats/text_values.hpp"

namespace keyjoin {

IcebergDeleteFile::IcebergDeleteFile(const IcebergEntry &entry)
    : path(entry.path), format(entry.format), sequence_number(entry.sequence_number) {

	if (EqualsIgnoringCase(format, "puffin")) {
		vector_bytes = {entry.file.Get(144, "content_offset").Count(),
		                entry.file.Get(145, "content_size_in_bytes").Count()};
	}
	if (const auto referenced = entry.file.Get(143, "referenced_data_file"); referenced || vector_bytes) {
		data_file = referenced.Text();
	} else if (const auto paths = entry.FactsOf(DELETED_FILE_PATH_ID, LogicalType::VARCHAR);
	           !paths.lower.IsNull() && !paths.upper.IsNull() && paths.lower == paths.upper) {
		data_file = StringValue::Get(paths.lower);
	}
}

void DeleteIndex::Add(const IcebergEntry &entry, const IcebergMetadata &metadata) {
	IcebergDeleteFile file(entry);
	const lock_guard<mutex> guard(lock);
	if (entry.content == IcebergEntry::POSITION_DELETES) {
		auto &files =
		    file.data_file.empty() ? by_partition[entry.partition.key] : by_data_file[ComparablePath(file.data_file)];
		files.push_back(make_shared_ptr<IcebergDeleteFile>(std::move(file)));
		return;
	}
	vector<FieldId> ids;
	for (auto &id : entry.file.Get(135, "equality_ids").Elements()) {
		ids.push_back(static_cast<FieldId>(id.Integer()));
	}
	if (ids.empty()) {
		throw BadRecord("an equality delete file names no column");
	}
	std::ranges::sort(ids);
	const auto partition = metadata.specs.at(entry.partition.spec_id).IsUnpartitioned() ? "" : entry.partition.key;
	auto &group = equality_groups[partition][ids];
	if (!group) {
		group = make_shared_ptr<EqualityDeleteGroup>();
		group->name = JoinWith(ids, ",", [](FieldId id) { return to_string(id); }) + " in " + partition;
		group->field_ids = ids;
	}
	group->last_sequence_number = std::max(group->last_sequence_number, file.sequence_number);
	group->files.push_back(std::move(file));
}

template <class VALUE>
static const VALUE &FoundOrEmpty(const TextMap<VALUE> &map, string_view key) {
	static const VALUE EMPTY;
	const auto found = map.find(key);
	return found == map.end() ? EMPTY : found->second;
}

IcebergDeletes DeleteIndex::Find(const IcebergEntry &data_file) const {
	IcebergDeletes deletes;
	for (const auto *files : {&FoundOrEmpty(by_data_file, ComparablePath(data_file.path)),
	                          &FoundOrEmpty(by_partition, data_file.partition.key)}) {
		std::ranges::copy_if(*files, std::back_inserter(deletes.by_position),
		                     [&](auto &file) { return file->sequence_number >= data_file.sequence_number; });
	}
	// A vector holds all the earlier position deletes of its file.
	if (std::ranges::any_of(deletes.by_position, [](auto &file) { return file->vector_bytes.has_value(); })) {
		std::erase_if(deletes.by_position, [](auto &file) { return !file->vector_bytes; });
	}
	for (const string_view partition : {string_view(), string_view(data_file.partition.key)}) {
		for (auto &[ids, group] : FoundOrEmpty(equality_groups, partition)) {
			if (group->last_sequence_number > data_file.sequence_number) {
				deletes.by_equality.push_back(group);
			}
		}
	}
	return deletes;
}

} // namespace keyjoin
