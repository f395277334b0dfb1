// The order matters: the first steps trust the workspace.

import "./starting.mjs";
import "./editing.mjs";
import "./running.mjs";
import "./gates.mjs";
import "./rerunning.mjs";
import "./restarting.mjs";
