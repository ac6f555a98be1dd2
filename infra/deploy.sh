#!/usr/bin/env bash
# Deploys the Bicep and the handler, then waits until the handler has really ticked. Safe to run again.
set -euo pipefail
infra=$(cd "$(dirname "$0")" && pwd)

usage() {
  cat <<'END'
Usage: infra/deploy.sh --resource-group GROUP [options]

  -g, --resource-group GROUP  where the scaler itself goes
  -l, --location REGION       create the group there, if it does not exist
  -p, --parameters FILE       a .bicepparam file [default: infra/main.bicepparam]
      --zip FILE              deploy this package instead of building one
      --drop-changes          discard app settings that were changed by hand; by default they are kept
      --wait SECONDS          how long to wait for the upload, and then for a sound tick [default: 600]
END
}

fail() {
  echo "error: $1" >&2
  exit "${2:-1}"
}

group='' location='' parameters=$infra/main.bicepparam zip='' drop=false wait=600
while (($#)); do
  case $1 in
    -h | --help) usage && exit 0 ;;
    --drop-changes) drop=true && shift && continue ;;
    -g | --resource-group) group=${2-} ;;
    -l | --location) location=${2-} ;;
    -p | --parameters) parameters=${2-} ;;
    --zip) zip=${2-} ;;
    --wait) wait=${2-} ;;
    *) usage >&2 && fail "unknown option $1" 2 ;;
  esac
  (($# > 1)) || fail "$1 needs a value" 2
  shift 2
done
[[ -n $group ]] || { usage >&2 && fail "--resource-group is required" 2; }
[[ $wait =~ ^[1-9][0-9]*$ ]] || fail "--wait takes a number of seconds" 2
[[ -f $parameters ]] || fail "there is no parameters file $parameters" 2
[[ -z $zip || -f $zip ]] || fail "there is no package $zip; infra/package.sh builds one" 2
for program in az jq curl; do
  command -v $program >/dev/null || fail "$program is needed, and is not on the PATH"
done
pause=$((wait > 100 ? 5 : 1))

# It holds the app's live settings for a moment, and only this user can read it.
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

compile() {
  az bicep build-params --file "$parameters" --stdout >"$work/built.json" || fail "$parameters does not compile" 2
  jq -r .templateJson "$work/built.json" >"$work/template.json"
  jq -r .parametersJson "$work/built.json" >"$work/given.json"
  local left
  left=$(jq -r '[.. | strings | scan("<[a-z]+>")] | unique | join(", ")' "$work/given.json")
  [[ -z $left ]] || fail "$parameters still holds placeholders: $left" 2
  name=$(jq -r '.parameters.name.value // "queue-scaler"' "$work/given.json")
}

ensure_group() {
  az account show --output none || fail "not logged in: run az login"
  local exists
  exists=$(az group exists --name "$group" --output json) || fail "cannot look up the resource group $group"
  [[ $exists != true* ]] || return 0
  [[ -n $location ]] || fail "the resource group $group does not exist; add --location REGION to create it" 2
  az group create --name "$group" --location "$location" --output none || fail "cannot create the resource group $group"
}

# A deployment replaces all app settings. Those that differ from what the template last set were changed by hand.
find_changes() {
  echo '{}' >"$work/changes.json"
  az functionapp list --resource-group "$group" --output json >"$work/apps.json" || fail "cannot list the apps in $group"
  local app
  app=$(jq -r --arg name "$name" 'map(select(.tags["queue-scaler"]? == $name))[0].name // empty' "$work/apps.json")
  [[ -n $app ]] || return 0
  az functionapp config appsettings list --resource-group "$group" --name "$app" --output json >"$work/live.json" ||
    fail "cannot read the settings of $app, so nothing was changed"
  az deployment group show --resource-group "$group" --name "$name-settings" --output json >"$work/last.json" 2>/dev/null ||
    echo '{}' >"$work/last.json"
  jq --slurpfile last "$work/last.json" '($last[0].properties.outputs.declared.value // {}) as $declared
    | map({key: .name, value: (.value // "")} | select(.value != $declared[.key])) | from_entries' \
    "$work/live.json" >"$work/changes.json"

  # Only short, plain values are shown: any other may be a secret.
  local listed
  listed=$(jq -r 'to_entries[] | (.key | gsub("[^\\w.:-]"; "?")) as $name
    | if (.key | test("^SCALER_"; "i")) and (.value | test("\\A[\\w %*/.:-]{0,24}\\z"))
      then "  \($name)=\(.value)" else "  \($name)" end' "$work/changes.json")
  [[ -n $listed ]] || return 0
  if $drop; then
    printf 'Dropping these settings, which were changed by hand:\n%s\n' "$listed"
    echo '{}' >"$work/changes.json"
  elif jq -e .properties.outputs.declared "$work/last.json" >/dev/null; then
    printf 'Keeping these settings, which were changed by hand. They win over %s until you pass --drop-changes:\n%s\n' \
      "$parameters" "$listed"
  else
    fail "there is no record of what the template last set, so any of these may have been changed by hand:
$listed
Copy those that you want into $parameters, then run this again with --drop-changes."
  fi
}

deploy_template() {
  jq --slurpfile kept "$work/changes.json" '.parameters.keptSettings = {value: $kept[0]}' "$work/given.json" >"$work/parameters.json"
  echo "Deploying the template to $group"
  az deployment group create --resource-group "$group" --name "$name" --template-file "$work/template.json" \
    --parameters "@$work/parameters.json" --output json >"$work/deployed.json" ||
    fail "the deployment failed. docs/deploying.md lists the rights that it needs"
  app=$(jq -r .properties.outputs.appName.value "$work/deployed.json")
  url=$(jq -r .properties.outputs.appUrl.value "$work/deployed.json")
  jq -r '.properties.outputs | "The scaler acts as \(.identityId.value)
  client ID \(.identityClientId.value), principal ID \(.identityPrincipalId.value)"' "$work/deployed.json"
}

# The app stores its package with its own identity, whose new role takes a while to apply.
upload() {
  local deadline=$((SECONDS + wait))
  echo "Uploading $zip to $app"
  until az functionapp deployment source config-zip --resource-group "$group" --name "$app" --src "$zip" --output none; do
    ((SECONDS < deadline)) || fail "the upload failed. Running this again is safe"
    sleep $((pause * 2))
  done
}

# The key goes in through standard input, where other users' `ps` cannot see it.
get() {
  printf 'header = "x-functions-key: %s"\n' "$key" |
    curl --config - --silent --max-time 120 --header "Accept: $2" "$url/api/$1"
}

# An upload that succeeds does not prove that the handler runs. A report newer than the first one seen does.
wait_for_tick() {
  local deadline=$((SECONDS + wait)) first='' time='' errors=''
  key=''
  echo "Waiting for a tick"
  while ((SECONDS < deadline)); do
    [[ -n $key ]] || key=$(az functionapp keys list --resource-group "$group" --name "$app" --output json |
      jq -r '.functionKeys.default // empty') || true
    if [[ -n $key ]] && get status application/json >"$work/status.json" &&
      time=$(jq -er 'select(.scalers) | .time // "never"' "$work/status.json" 2>/dev/null); then
      errors=$(jq -r '(.error // empty), (.scalers[] | select(.error) | "\(.name): \(.error)")' "$work/status.json")
      if [[ $time != "${first:=$time}" && -z $errors ]]; then
        echo "The handler ticked at $time. Its status is at $url/api/status, behind the function key."
        return 0
      fi
    fi
    sleep $pause
  done
  [[ -z $errors ]] || echo "The handler runs, but reports this. A new role can take 30 minutes to apply.
$errors" >&2
  return 1
}

compile
ensure_group
find_changes
deploy_template
if [[ -z $zip ]]; then
  "$infra/package.sh" || fail "the package could not be built. Running this again is safe"
  zip=$infra/../target/queue-scaler.zip
fi
upload
ticked=true
wait_for_tick || ticked=false
if [[ -n $key ]]; then
  echo "Checks from inside the app, as its own identity:"
  get doctor text/plain || echo "(the app did not answer)"
fi
$ticked || fail "no sound tick within $wait seconds. The app's Application Insights has the host's log"
