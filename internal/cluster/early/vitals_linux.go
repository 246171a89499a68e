package early

import _ "github.com/coracle/coracle/internal/cluster/vitals" // for every part, these two among them
