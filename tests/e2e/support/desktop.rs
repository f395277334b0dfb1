//! A made-up install of Claude Desktop, whose code has the shapes that `sync` reads and the values of Desktop 4.23118.0.

use super::Project;
use serde_json::{Value, json};
use std::io::Write;

const INDEX: &str = r#"const cfg=require("./config.js"),x=require(`./session.js`);require("./native.node");const Q=1;"#;

const CONFIG: &str = r#"const Q=18e4,Z=Q,ts=["TaskCreate","TaskUpdate","TaskGet","TaskList","TaskStop"];
function wait(){let e;return(e=own())?.toolMs??Z}exports.toolTimeout=wait;exports.TASKS=ts;
const think=31999,gated=["Read","Write","Edit","Glob","Grep"],
meta=JSON.parse('{"version":"2.1.300","manifest":{"baseUrl":"https://wrong.invalid"},"baseUrl":"https://downloads.claude.ai/claude-code-releases/rc/abc1"}'),
top={effortLevels:["low","max"],recommended:"low",modes:["auto"],disallowThinkingDisabled:!0},
per={"claude-haiku-4-5":{modes:["extended"]},"claude-opus-6":{effortLevels:["high"],recommended:`high`,modes:["auto"]}},
big=/^(?:claude-)?(?:fable|mythos)(?:-|$)/;class N{vmEgressPolicy(){return null}}
m[p("uploads")]={path:a,mode:"ro"},m[p(".claude/skills")]={path:b,mode:`ro`},m[p(`.projects/${e.uuid}`)]={path:c,mode:"ro"},k=ok?"rwd":"rw";
var ex={outputsMountMode:()=>om};function om(e){return e?"rw":"rwd"}
const timed={CLAUDE_CODE_HOST_SCHEDULED_RUN:"1"};Object.defineProperty(exports,"J",{enumerable:!0,get:function(){return timed}});
const vendors=["a-api.anthropic.com","a-cdn.anthropic.com","s-cdn.anthropic.com","notebook.anthropic.com"];
function fence(e,t){return t?"off_cli_launcher":atLeast(e,"2.1.315")?"on":"off_cli_too_old"}"#;

const SESSION: &str = r#"const c=require("./config.js"),Q=9e5;function entry(e){return e.type==="3p"?"theirs":"desktop"}
function other(){return{...process.env,DISABLE_AUTOUPDATER:"1"}}
function common(t){let n=t.third;if(n){log(t)}return{...t.route&&{CLAUDE_CODE_PROVIDER_MANAGED_BY_HOST:"1"},...t.skillSwitches&&{CLAUDE_CODE_DESKTOP_SKILL_SWITCHES:"1"},
...n&&{DISABLE_GROWTHBOOK:"1",DISABLE_TELEMETRY:t.off?"1":"",CLAUDE_CODE_MODEL_CATALOG:t.models,CLAUDE_CODE_DISABLE_FAST_MODE:"1",...i!==void 0&&{MCP_TOOL_TIMEOUT:String(i)}}}}
function base(t){return{DISABLE_AUTOUPDATER:`1`,...common(t)}}
function auth(o,t,e){return{CLAUDE_CODE_ENTRYPOINT:entry(t),CLAUDE_CODE_ENTRYPOINT_ON_REQUESTS:"",CLAUDE_CODE_HOST_GUARDS_ARTIFACTS_MCP:"1",
CLAUDE_CODE_DESKTOP_APP_VERSION:t.type==="3p"?"":app.getVersion(),CLAUDE_CODE_SESSIONS_OAUTH_TOKEN:"",PYTHONDONTWRITEBYTECODE:"1",
CLAUDE_CODE_SIMPLE:"0",CLAUDE_AGENT_SDK_MCP_NO_PREFIX:"0",ANTHROPIC_BASE_URL:o.host,USE_STAGING_OAUTH:t.type!=="3p"&&e==="staging"?"1":"",
USE_LOCAL_OAUTH:e==="local"?"1":"",...base(t),API_TIMEOUT_MS:String(Q),MCP_CONNECTION_NONBLOCKING:"true",CLAUDE_CODE_DISABLE_CRON:o.disableCron?"1":"",
CLAUDE_CODE_ENABLE_ASK_USER_QUESTION_TOOL:"true",...t.type==="3p"&&{API_TIMEOUT_MS:"1"},...t.sessionEnvVars()}}
start({path:`/sessions/${id}/mnt/.claude`,settingSources:["user"],
tools:["Task","Bash","Glob","Grep","Read","Edit","Write","NotebookEdit","WebFetch",...c.TASKS,"WebSearch","Skill","REPL","JavaScript","AskUserQuestion",...art?["Artifact"]:[],"ToolSearch",...s.agent?["SendUserMessage"]:[]],
allowedTools:["Task","Bash","Glob","Grep","Read","Edit","Write","NotebookEdit","WebFetch",...c.TASKS,"WebSearch","Skill","REPL","JavaScript","ToolSearch","mcp__a__b"],
env:{CLAUDE_CONFIG_DIR:d,...auth({disableCron:!0}),CLAUDE_CODE_ENTRYPOINT:"local-agent",CLAUDE_CODE_TAGS:`lam_session_type:${s.kind??"chat"}`,
MCP_TOOL_TIMEOUT:String(c.toolTimeout()),CLAUDE_CODE_EMIT_TOOL_USE_SUMMARIES:g.on("66187241")?"true":"",TZ:zone(),
...g.on("434204418")&&{MCP_CONNECTION_NONBLOCKING:"0",MCP_CONNECT_TIMEOUT_MS:"10000"},...g.on("1936081873")&&{CLAUDE_CODE_OAUTH_SCOPES:o.scope},
...g.on("1129419822")&&{ENABLE_TOOL_SEARCH:"auto"},...g.on("714014285")&&{CLAUDE_CODE_ENABLE_FINE_GRAINED_TOOL_STREAMING:"1"},
...c.isTimed(s)&&c.J,...s.timed&&{CLAUDE_CODE_DISABLE_FILE_MENTIONS:"1"},...art&&grant!==void 0&&{CLAUDE_ARTIFACT_HOST_GRANT:grant,CLAUDE_CODE_HOST_GUARDS_ARTIFACTS_MCP:"0"},
...s.project&&{CLAUDE_CODE_ATTRIBUTION_PROJECT:s.project},...s.auto&&{CLAUDE_CODE_AUTO_MODE_SERVER:"1"},...s.first&&{CLAUDE_CODE_UPFRONT_TOOLS:s.first},
CLAUDE_CODE_DISABLE_AGENTS_FLEET:"1",CLAUDE_CODE_DISABLE_BACKGROUND_TASKS:"1",CLAUDE_CODE_DISABLE_TERMINAL_TITLE:"1",DISABLE_MICROCOMPACT:"1",
CLAUDE_CODE_ENABLE_APPEND_SUBAGENT_PROMPT:"1",CLAUDE_CODE_ENABLE_TASKS:"true",CLAUDE_CODE_IS_COWORK:"1",CLAUDE_PREVIEW_CLASSIFIER_FLOOR:"1",
CLAUDE_CODE_PROMPT_CACHE_TTL:"1h",CLAUDE_CODE_SUBAGENT_PROMPT_CACHE_TTL:"5m",ENABLE_PROMPT_CACHING_1H:"1"},systemPrompt:p});"#;

pub struct Desktop {
    pub version: &'static str,
    pub code: [String; 3],
    pub gates: Value,
}

impl Desktop {
    pub fn new() -> Self {
        let on = json!({"on": true, "source": "force", "value": true});
        let gates = json!({"1143815894": on, "714014285": on, "1936081873": on, "66187241": {"on": false}, "434204418": {"on": false}});
        Self { version: "100.0.2", code: [INDEX, CONFIG, SESSION].map(|code| code.replace('\n', "")), gates }
    }

    #[track_caller]
    pub fn with(mut self, old: &str, new: &str) -> Self {
        super::assert_has(&self.code.concat(), old);
        self.code = self.code.map(|code| code.replace(old, new));
        self
    }

    fn archive(&self) -> Vec<u8> {
        let (mut files, mut offset) = (json!({"native.node": {"size": 1, "unpacked": true}}), 0);
        for (name, code) in ["index.js", "config.js", "session.js"].iter().zip(&self.code) {
            files[name] = json!({"size": code.len(), "offset": offset.to_string()});
            offset += code.len();
        }
        let mut tree = json!({"files": {".vite": {"files": {"build": {"files": files}}}}}).to_string().into_bytes();
        let length = tree.len() as u32;
        tree.resize(tree.len().next_multiple_of(4), 0);
        let sizes = [4, tree.len() as u32 + 8, tree.len() as u32 + 4, length].map(u32::to_le_bytes);
        [sizes.concat(), tree, self.code.concat().into_bytes()].concat()
    }

    /// As `app` and `support` in the project.
    pub fn install(&self, project: &Project) {
        project.write(
            "app/Contents/Info.plist",
            format!("<dict>\n\t<key>CFBundleShortVersionString</key>\n\t<string>{}</string>\n</dict>", self.version),
        );
        project.write("app/Contents/Resources/app.asar", self.archive());
        project.write("support/claude-code-vm/.sdk-version", "2.1.300\n");
        project.write("support/claude-code-vm/2.1.300/claude", "agent");
        let (arm, intel) = (b"\xcf\xfa\xed\xfe\x0c\0\0\x01", b"\xcf\xfa\xed\xfe\x07\0\0\x01");
        for (folder, header) in [("2.1.99", arm), ("2.1.301/0123456789ab", intel), ("2.1.301/ba9876543210", arm)] {
            project.write(&format!("support/claude-code/{folder}/claude.app/Contents/MacOS/claude"), header);
        }
        project.write("support/claude-code/2.1.302/cccccccccccc/download.partial", "");
        project.write("support/config.json", r#"{"coworkEgressAllowedHosts": ["extra.example", "sentry.io"]}"#);
        let mut cache = flate2::write::GzEncoder::new(b"CLF\x01\0\0\0\0".to_vec(), Default::default());
        cache.write_all(json!({"timestamp": 1, "features": self.gates}).to_string().as_bytes()).unwrap();
        project.write("support/fcache", cache.finish().unwrap());
    }
}
