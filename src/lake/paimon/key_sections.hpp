#pragma once

#include "lake/paimon/paimon_manifests.hpp"

namespace keyjoin {

//! Files in the order of their keys, with no key in two of them.
using FileRun = vector<const PaimonEntry *>;
//! Runs that must be merged with each other, and with nothing else.
using KeySection = vector<FileRun>;

//! Splits a bucket's files where no file spans a gap between keys, and chains each part into the fewest runs:
//!   [1, 4] [3, 6] [5, 9] [12, 15]  ->  {[1, 4] [5, 9] | [3, 6]}  {[12, 15]}
vector<KeySection> SplitIntoSections(vector<const PaimonEntry *> files);

} // namespace keyjoin
