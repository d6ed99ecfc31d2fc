#pragma once

#include "connectors/files/file_splits.hpp"

namespace keyjoin {

//! A glob, as a fixed folder and a pattern below it. A folder alone stands for the files in it.
class FileGlob {
public:
	FileGlob(ClientContext &context, const string &glob);

	//! Sorted by name. Without empty files, which may be about to be written, and without any file that has a
	//! name or a subfolder that starts with `.` or `_`.
	vector<ListedFile> List(ClientContext &context) const;
	//! The local file of this name, if `List` would give it.
	optional<ListedFile> Find(const string &name) const;
	bool Matches(const string &path) const;
	const string &Folder() const {
		return folder;
	}
	bool IsLocal() const {
		return folder.starts_with('/');
	}
	//! How many levels of subfolders the pattern can reach.
	idx_t Depth() const;
	//! Absolute, if it is local.
	string ToString() const {
		return folder + pattern;
	}

private:
	//! With a trailing slash.
	string folder;
	string pattern;
};

} // namespace keyjoin
