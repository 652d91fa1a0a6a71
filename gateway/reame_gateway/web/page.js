// The first page: a chat, and the server's live figures.

import { showChat } from "./chat/chat.js";
import { followStatus } from "./chat/status.js";

showChat();
followStatus();
