// m
#a = b
module {
}
