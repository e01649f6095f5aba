#include <fmt/core.h>

#include "cli/generated.h"
#include "text/words.h"

namespace cnnbench::cli {
namespace {

// Returns the command's own flags and then the shared ones. They are only read, never set.
Flags offered_flags(const Command& command) {
  CommandLine unused;
  return command.flags + shared_flags(unused);
}

std::string offered_values(const Flag& flag) {
  return join(flag.choices.empty() ? flag.completions() : flag.choices, " ");
}

std::string backslashed(const std::string& text, std::string_view special) {
  std::string escaped;
  for (const char letter : text) {
    escaped += special.find(letter) == std::string_view::npos ? "" : "\\";
    escaped += letter;
  }
  return escaped;
}

std::string zsh_quoted(const std::string& text) {
  return "'" + join(split(text, '\''), "'\\''") + "'";
}

std::string fish_quoted(const std::string& text) {
  return "'" + backslashed(text, "\\'") + "'";
}

// Bash splits --flag=value into three words, and at a colon too.
constexpr const char* kBashScript = R"(_{0}() {{
  local word=${{COMP_WORDS[COMP_CWORD]}} flag=${{COMP_WORDS[COMP_CWORD - 1]}}
  local flags values='' paths='' operands='' is_value=yes
  if [[ $word == = ]]; then
    word=
  elif [[ $flag == = ]]; then
    flag=${{COMP_WORDS[COMP_CWORD - 2]}}
  fi
  case ${{COMP_WORDS[1]}} in
{1}  esac
  if [[ -z $is_value ]]; then
    values=$flags
    if [[ $word != -* ]]; then
      ((COMP_CWORD > 1)) || values+=' {2}'
      [[ -z $operands ]] || values='' paths=-f
    fi
  fi
  mapfile -t COMPREPLY < <(
    compgen -W "$values" -- "$word"
    [[ -z $paths ]] || compgen "$paths" -- "$word"
  )
  [[ -z $paths ]] || compopt -o filenames 2>/dev/null
  [[ ${{COMPREPLY[0]:-}} != --*= ]] || compopt -o nospace 2>/dev/null
  return 0
}}
complete -F _{0} {0}
)";

std::string bash_case(const std::string& pattern, const Command& command) {
  std::vector<std::string> flags;
  std::string values;
  for (const Flag& flag : offered_flags(command)) {
    flags.push_back("--" + flag.name + (flag.takes_value() ? "=" : ""));
    if (flag.takes_value()) {
      values += fmt::format("        --{}) values='{}'{}{} ;;\n", flag.name, offered_values(flag),
                            flag.completes_files ? " paths=-f" : "",
                            flag.completes_folders ? " paths=-d" : "");
    }
  }
  return fmt::format(
      "    {})\n      flags='{}'{}\n      case $flag in\n{}        *) is_value= ;;\n      esac\n"
      "      ;;\n",
      pattern, join(flags, " "), command.operands == nullptr ? "" : " operands=yes", values);
}

std::string zsh_action(const Flag& flag) {
  const std::string values = offered_values(flag);
  if (flag.completes_files && !values.empty()) {
    return fmt::format("{{compadd \"$expl[@]\" {}; _files -g \"*.json\"}}", values);
  }
  if (flag.completes_files || flag.completes_folders) {
    return flag.completes_files ? "_files" : "_files -/";
  }
  return values.empty() ? " " : "(" + values + ")";
}

std::string zsh_arguments(const Command& command) {
  std::string text = "      _arguments";
  for (const Flag& flag : offered_flags(command)) {
    const std::string value =
        flag.takes_value() ? ":" + flag.placeholder + ":" + zsh_action(flag) : "";
    text += " \\\n        " +
            zsh_quoted(fmt::format("--{}{}[{}]{}", flag.name, flag.takes_value() ? "=" : "",
                                   backslashed(flag.help, "\\[]:"), value));
  }
  return text + (command.operands == nullptr ? "" : " \\\n        '*:file:_files'") +
         "\n      ;;\n";
}

std::string fish_lines(const std::string& start, const Command& command) {
  std::string text = command.operands == nullptr ? "" : start + " -F\n";
  for (const Flag& flag : offered_flags(command)) {
    const std::string words =
        flag.completes_folders ? "(__fish_complete_directories)" : offered_values(flag);
    const char* value = flag.completes_files ? " -r -F" : " -x";
    text += fmt::format("{} -l {}{}{} -d {}\n", start, flag.name, flag.takes_value() ? value : "",
                        words.empty() ? "" : " -a " + fish_quoted(words), fish_quoted(flag.help));
  }
  return text;
}

std::string powershell_quoted(const std::string& text) {
  return "'" + join(split(text, '\''), "''") + "'";
}

// Windows PowerShell 5 runs this too. Where it returns nothing, PowerShell offers file names.
constexpr const char* kPowerShellScript =
    R"ps(Register-ArgumentCompleter -Native -CommandName {0}, {0}.exe -ScriptBlock {{
  param($word, $command, $cursor)
  $commands = @{{
{1}  }}
  $before = @($command.CommandElements | Where-Object {{ $_.Extent.EndOffset -lt $cursor }})
  $name = if ($before.Count -gt 1 -and $commands.Contains("$($before[1])")) {{ "$($before[1])" }} else {{ '' }}
  $flags = $commands[$name]
  $flag, $value = $word -split '=', 2
  $offers = if ($null -ne $value -and $flags.Contains("$flag=")) {{
    $help, $values, $paths = $flags["$flag="]
    $value = $value.Trim("'", '"')
    $values = @(-split $values | Where-Object {{ $_.StartsWith($value) }})
    if ($paths) {{
      $values += [Management.Automation.CompletionCompleters]::CompleteFilename($value) |
        Where-Object {{ $paths -eq 'files' -or $_.ResultType -eq 'ProviderContainer' }} |
        ForEach-Object CompletionText
    }}
    $values | ForEach-Object {{ , ("$flag=$_", $help) }}
  }} elseif ($word.StartsWith('-')) {{
    $flags.Keys | Where-Object {{ $_.StartsWith($word) }} | Sort-Object | ForEach-Object {{ , ($_, $flags[$_][0]) }}
  }} elseif ($before.Count -eq 1) {{
    $commands.Keys | Where-Object {{ $_ -and $_.StartsWith($word) }} | Sort-Object | ForEach-Object {{ , ($_, $_) }}
  }}
  if ($offers -and $offers[0] -is [string]) {{ $offers = , $offers }}
  foreach ($offer in $offers) {{
    [Management.Automation.CompletionResult]::new($offer[0], $offer[0], 'ParameterValue', $offer[1])
  }}
}}
)ps";

// Each flag has its help, its values, and the kind of path that it takes.
std::string powershell_table(const std::string& name, const Command& command) {
  std::string text = fmt::format("    '{}' = @{{\n", name);
  for (const Flag& flag : offered_flags(command)) {
    text +=
        fmt::format("      '--{}{}' = {}, '{}', '{}'\n", flag.name, flag.takes_value() ? "=" : "",
                    powershell_quoted(flag.help), flag.takes_value() ? offered_values(flag) : "",
                    flag.completes_files ? "files" : (flag.completes_folders ? "folders" : ""));
  }
  return text + "    }\n";
}

}  // namespace

std::string powershell_completion(const Program& program) {
  std::string tables = powershell_table("", program.commands[0]);
  for (const Command& command : program.subcommands()) {
    tables += powershell_table(command.name, command);
  }
  return fmt::format(fmt::runtime(kPowerShellScript), program.name, tables);
}

std::string bash_completion(const Program& program) {
  std::string cases;
  for (const Command& command : program.subcommands()) {
    cases += bash_case(command.name, command);
  }
  return fmt::format(fmt::runtime(kBashScript), program.name,
                     cases + bash_case("*", program.commands[0]),
                     join(program.subcommand_names(), " "));
}

std::string zsh_completion(const Program& program) {
  std::string cases;
  std::string described;
  for (const Command& command : program.subcommands()) {
    cases += fmt::format("    {})\n      shift words\n      ((CURRENT--))\n{}", command.name,
                         zsh_arguments(command));
    described += "\n    " + zsh_quoted(command.name + ":" + command.summary);
  }
  return fmt::format(
      "#compdef {0}\n\n_{0}() {{\n  local -a subcommands=({1}\n  )\n"
      "  if ((CURRENT == 2)) && [[ $PREFIX != -* ]]; then\n"
      "    _describe command subcommands && return\n  fi\n"
      "  case $words[2] in\n{2}    *)\n{3}  esac\n}}\n\n"
      "if [[ $funcstack[1] == _{0} ]]; then\n  _{0} \"$@\"\nelse\n  compdef _{0} {0}\nfi\n",
      program.name, described, cases, zsh_arguments(program.commands[0]));
}

std::string fish_completion(const Program& program) {
  // The command is the first word or there is none: `--model check` names no command.
  std::string text = fmt::format(
      "function __{0}_runs\n    set -l first (commandline -opc)[2]\n"
      "    contains -- \"$first\" {1}; or set first main\n    test $first = $argv[1]\nend\n\n"
      "complete -c {0} -f\n",
      program.name, join(program.subcommand_names(), " "));
  const auto when = [&](const std::string& name) {
    return fmt::format("complete -c {0} -n '__{0}_runs {1}'", program.name, name);
  };
  for (const Command& command : program.subcommands()) {
    text += fmt::format("complete -c {} -n 'test (count (commandline -opc)) = 1' -a {} -d {}\n",
                        program.name, command.name, fish_quoted(command.summary));
    text += fish_lines(when(command.name), command);
  }
  return text + fish_lines(when("main"), program.commands[0]);
}

}  // namespace cnnbench::cli
