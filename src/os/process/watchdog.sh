# shellcheck shell=sh disable=SC2086
trap '' HUP INT QUIT TERM
groups=' '
while read -r verb group; do
    case $verb in
    watch) groups="$groups-$group " ;;
    forget) groups="${groups%% -"$group" *} ${groups#* -"$group" }" ;;
    esac
done
kill -s TERM -- $groups
kill -s CONT -- $groups
sleep 0.5
kill -s KILL -- $groups
